// Makes public/ from src/. With --check it writes nothing, and fails if public/ is out of date.

import { build } from "esbuild";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

const PIXI_LICENCE = new URL("../LICENSE", import.meta.resolve("pixi.js"));

const { outputFiles } = await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: { game: "src/main.ts", index: "src/index.html" },
  loader: { ".html": "copy" },
  outdir: "public",
  bundle: true,
  minify: true,
  format: "esm",
  target: ["es2022", "safari16"],
  banner: { js: `/*! This file holds PixiJS.\n\n${readFileSync(PIXI_LICENCE, "utf8")}*/` },
  write: false,
});

for (const { path, contents } of outputFiles) {
  if (existsSync(path) && readFileSync(path).equals(contents)) continue;
  if (process.argv.includes("--check")) {
    console.error(`${path} is out of date: run \`npm run build\` and commit it`);
    process.exitCode = 1;
  } else {
    writeFileSync(path, contents);
  }
}
