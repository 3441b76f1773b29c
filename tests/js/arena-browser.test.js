// The tutorial's arena in headless Chromium, with a player on each side.

import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { launch } from "./chromium.js";
import { BINARY, folder, run, until } from "./server.js";

test("red takes the hill, blue sees the score, and the match ends with red's win", async (t) => {
  const env = {
    FREEEXILE_SERVER__LISTEN: "127.0.0.1:0",
    FREEEXILE_PLUGINS__ARENA__LENGTH: "15s",
    FREEEXILE_PLUGINS__ARENA__PAUSE: "10m",
    // It stops just short of both homes, and takes in all the ground between them.
    FREEEXILE_PLUGINS__ARENA__HILL_RADIUS: "9.9",
  };
  const server = run(t, join(dirname(BINARY), "arena"), [], { cwd: folder(t), env, stdio: ["ignore", "pipe", "inherit"] });
  let log = "";
  server.stdout.on("data", (text) => (log += text));
  const url = await until(() => /play at (\S+)\s/.exec(log)?.[1]);
  const open = await launch(t);
  const [red, blue] = [await open(), await open()];

  await red.goto(url);
  await red.getByText("Waiting for a rival").waitFor();
  await blue.goto(url);
  await red.getByText(/^0:\d\d$/).waitFor();
  await red.keyboard.down("d");
  await blue.locator("#red", { hasText: /[1-9]/ }).waitFor();
  await red.keyboard.up("d");
  await blue.keyboard.press("Space");
  await blue.getByText(/Missed|Shoved!/).waitFor();

  await Promise.all([red, blue].map((page) => page.getByText("Red wins").waitFor()));
  assert.equal(await blue.textContent("#blue"), "0");
});
