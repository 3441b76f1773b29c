// Debian's Chromium, headless, and kept to loopback.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { atEnd } from "./server.js";

/**
 * Gives a function that opens a page with storage of its own. The test fails if a page asks for
 * anything beyond loopback, throws, or logs an error that does not match `expected`.
 */
export async function launch(t, expected) {
  const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const args = ["--enable-unsafe-swiftshader", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath, args });
  const errors = [];
  atEnd(t, async () => {
    await browser.close();
    assert.deepEqual(errors, []);
  });
  const asked = (it) => ["", "127.0.0.1"].includes(new URL(it.url()).hostname) || errors.push(`a request for ${it.url()}`);
  return async (options) => {
    const page = await browser.newPage(options);
    page.setDefaultTimeout(60_000);
    page.on("console", (line) => line.type() === "error" && !expected?.test(line.text()) && errors.push(line.text()));
    page.on("pageerror", (error) => errors.push(error.stack));
    page.on("request", asked).on("websocket", asked);
    return page;
  };
}
