// Makes public/ from src/. With --check it writes nothing, and fails if public/ is out of date.

import { build } from "esbuild";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

const PIXI_LICENCE = new URL("../LICENSE", import.meta.resolve("pixi.js"));
const PIXI_NOTICE = `/*! This file holds PixiJS.\n\n${readFileSync(PIXI_LICENCE, "utf8")}*/\n`;

const { outputFiles } = await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: [
    { in: "src/main.ts", out: "game" },
    { in: "src/index.html", out: "index" },
    { in: "src/idle/main.ts", out: "idle" },
    { in: "src/idle/idle.html", out: "idle" },
  ],
  loader: { ".html": "copy" },
  outdir: "public",
  bundle: true,
  minify: true,
  format: "esm",
  target: ["es2022", "safari16"],
  write: false,
});

for (const { path, text } of outputFiles) {
  const contents = Buffer.from(path.endsWith("game.js") ? PIXI_NOTICE + text : text);
  if (existsSync(path) && readFileSync(path).equals(contents)) continue;
  if (process.argv.includes("--check")) {
    console.error(`${path} is out of date: run \`npm run build\` and commit it`);
    process.exitCode = 1;
  } else {
    writeFileSync(path, contents);
  }
}
