// Makes the two built files that the game template carries: its bundle and the packed SDK.
// With --check it writes nothing, and fails if either is out of date.

import { buildSync } from "esbuild";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";

const SDK = join(import.meta.dirname, "../client-ts");
const WEB = join(import.meta.dirname, "templates/game/web");
const scratch = mkdtempSync(join(tmpdir(), "freeexile-"));

try {
  refresh("public/game.js", bundle(), (bytes) => bytes);
  refresh("freeexile-client.tgz", pack(), unpack);
} finally {
  rmSync(scratch, { recursive: true });
}

/** Two versions of a file are the same if their `meaning` is. */
function refresh(name, bytes, meaning) {
  const path = join(WEB, name);
  if (existsSync(path) && isDeepStrictEqual(meaning(readFileSync(path)), meaning(bytes))) return;
  if (!process.argv.includes("--check")) return writeFileSync(path, bytes);
  console.error(`${path} is out of date: run \`npm run build\` and commit it`);
  process.exitCode = 1;
}

function bundle() {
  const options = { bundle: true, minify: true, format: "esm", target: "es2022", write: false };
  const tsconfig = join(import.meta.dirname, "tsconfig.json");
  return Buffer.from(buildSync({ entryPoints: [join(WEB, "src/main.ts")], tsconfig, ...options }).outputFiles[0].contents);
}

/** Packs a fresh build, as the SDK's own dist/ keeps the files of sources that have gone. */
function pack() {
  const cwd = join(scratch, "sdk");
  cpSync(SDK, cwd, { recursive: true, filter: (path) => !["dist", "node_modules"].some((it) => path === join(SDK, it)) });
  execFileSync("tsc", ["--project", SDK, "--outDir", join(cwd, "dist")], { stdio: "inherit" });
  const name = execFileSync("npm", ["pack", "--ignore-scripts", "--silent"], { cwd, encoding: "utf8" });
  return readFileSync(join(cwd, name.trim()));
}

/** A tarball's files by name. Its own bytes depend on the versions of npm and zlib. */
function unpack(input) {
  const cwd = mkdtempSync(join(scratch, "unpacked-"));
  execFileSync("tar", ["-xzf", "-"], { cwd, input });
  const files = readdirSync(cwd, { recursive: true }).filter((name) => statSync(join(cwd, name)).isFile());
  return new Map(files.map((name) => [name, readFileSync(join(cwd, name))]));
}
