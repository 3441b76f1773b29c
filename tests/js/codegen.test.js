// Generated code for an awkward schema, against protobufjs and the compiler.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import protobuf from "protobufjs";
import { BINARY, ROOT } from "./server.js";

const SCHEMA = `syntax = "proto3"; package odd;
message Map {
  enum Side { NONE = 0; BACK = -1; }
  message Leaf { string text = 1; Map back = 2; }
  map<string, Leaf> leaves = 1;
  oneof pick { uint32 count = 2; Leaf leaf = 3; }
  optional bool flag = 4;
  repeated Side sides = 5;
  repeated sint32 loose = 6 [packed = false];
  uint64 a = 7; int64 b = 8; sint64 c = 9; fixed64 d = 10; sfixed64 e = 11;
  double f = 12; sfixed32 g = 13; bytes h = 536870911;
}`;

test("generated code compiles strictly, and agrees with protobufjs on every kind of field", async (t) => {
  const cwd = mkdtempSync(join(tmpdir(), "freeexile-"));
  t.after(() => rmSync(cwd, { recursive: true }));
  writeFileSync(join(cwd, "odd.proto"), SCHEMA);
  writeFileSync(join(cwd, "package.json"), '{"type":"module"}');
  const run = (file, ...args) => execFileSync(file, args, { cwd, encoding: "utf8" });
  const runtime = `${ROOT}/framework/client-ts/dist/index.js`;
  run(join(dirname(BINARY), "freeexile"), "codegen", ".", "--out", ".", "--runtime", runtime);
  run(`${ROOT}/node_modules/.bin/tsc`, "--strict", "--module", "nodenext", "index.ts");
  const { odd } = await import(join(cwd, "index.js"));

  const [least, most, leaf] = [-(2n ** 63n), 2n ** 64n - 1n, { text: "Huyễn 100% 🗡" }];
  const plain = { flag: false, sides: [-1, 0], loose: [-5, 5], f: 0.1, g: -7, h: Uint8Array.of(0, 255) };
  const longs = { a: most, b: least, c: least, d: most, e: least };
  const ours = { ...plain, ...longs, leaves: new Map([["k", leaf]]), pick: { $case: "count", value: 0 } };
  const decimals = Object.fromEntries(Object.entries(longs).map(([name, it]) => [name, `${it}`]));
  const theirs = protobuf.parse(SCHEMA).root.lookupType("odd.Map");
  const bytes = theirs.encode(theirs.fromObject({ ...plain, ...decimals, leaves: { k: leaf }, count: 0 })).finish();
  assert.deepEqual(odd.Map$.decode(bytes), ours);
  // A list may travel packed or not, so ours is compared as protobufjs reads it.
  const echoed = theirs.encode(theirs.decode(Buffer.from(odd.Map$.encode(ours)))).finish();
  assert.deepEqual(Buffer.from(echoed), Buffer.from(bytes));
});
