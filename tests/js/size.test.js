import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";
import { ROOT } from "./server.js";

test("the client without generated messages is under 30 kB gzipped", (t) => {
  const entryPoints = [`${ROOT}/framework/client-ts/src/index.ts`];
  const built = buildSync({ entryPoints, bundle: true, minify: true, format: "esm", write: false });
  const size = gzipSync(built.outputFiles[0].contents).length;
  t.diagnostic(`${size} bytes`);
  assert.ok(size < 30_000);
});
