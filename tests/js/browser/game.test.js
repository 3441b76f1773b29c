// Two players in headless Chromium, with the committed bundle and a real server.
/* global freeexile */

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import { ROOT, serve } from "../server.js";

test("two players meet, chat, talk, fight and survive a dropped link", async (t) => {
  const url = (await serve(t, "")).replace("ws", "http");
  const browser = await chromium.launch({
    executablePath: execSync("command -v chromium", { encoding: "utf8" }).trim(),
    args: ["--enable-unsafe-swiftshader", "--disable-features=LocalNetworkAccessChecks"],
  });
  t.after(() => browser.close());
  const errors = [];
  const [ann, bob] = [await play(browser, url, errors), await play(browser, url, errors)];
  await ann.waitForFunction(() => freeexile.game.entities(1).length === 2);

  await ann.keyboard.press("KeyP");
  await ann.fill("#people input", "<i>Ann</i>");
  await ann.keyboard.press("Enter");
  await ann.getByText("You are <i>Ann</i>").waitFor();
  await ann.keyboard.press("Escape");
  await ann.fill("#chat-input", "<b>hello</b>");
  await ann.keyboard.press("Enter");
  await bob.getByText("<i>Ann</i>:<b>hello</b>").waitFor();

  const before = await bob.evaluate(() => freeexile.client.session.entityId);
  await bob.evaluate(() => {
    freeexile.client.on("login", () => (freeexile.back = true));
    globalThis.lastSocket.close();
  });
  await bob.waitForFunction(() => freeexile.back && freeexile.game.entities(1).length === 2);
  assert.equal(await bob.evaluate(() => freeexile.client.me.id), before);
  await bob.close();

  const start = await ann.evaluate(() => freeexile.client.me.x);
  await ann.keyboard.down("KeyD");
  await ann.waitForFunction((x) => freeexile.client.me.x > x + 1, start);
  await ann.keyboard.up("KeyD");
  const [released, settled] = await ann.evaluate(async () => {
    const { me, world } = freeexile.client;
    const x = me.x;
    await new Promise((resolve) => setTimeout(resolve, 500));
    return [x, world.entities.get(me.id).x];
  });
  assert.ok(Math.abs(settled - released) < 0.06, `drifted from ${released} to ${settled}`);

  await use(ann, "Talk to");
  await ann.locator("#dialogue .choices button").first().waitFor();
  await ann.keyboard.press("Escape");

  await ann.evaluate(() => {
    const { portals } = freeexile.game.zone.currentZone;
    const { name } = portals.find((it) => it.minLevel <= 1 && !it.targetZoneId.includes("hideout"));
    freeexile.pilot.use(freeexile.targets.all().find((it) => it.verb === `Enter ${name}`));
  });
  await ann.waitForFunction(() => !freeexile.game.zone.safeHaven && freeexile.game.entities(3)[0]);
  await ann.evaluate(() => {
    const { me } = freeexile.client;
    const away = (it) => Math.hypot(it.x - me.x, it.y - me.y);
    freeexile.pilot.attack(freeexile.game.entities(3).sort((a, b) => away(a) - away(b))[0]);
  });
  await ann.waitForFunction(() => freeexile.game.entities(3).some((it) => it.hp < it.maxHp));
  assert.deepEqual(errors, []);
});

async function play(browser, url, errors) {
  const page = await browser.newPage({ viewport: { width: 640, height: 400 } });
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => errors.push(error.stack));
  page.on("console", (line) => line.type() === "error" && errors.push(line.text()));
  await page.route("**/*", (route) => {
    const file = new URL(route.request().url()).pathname.slice(1) || "index.html";
    return route.fulfill({ path: join(ROOT, "examples/freeexile/web/public", file) });
  });
  await page.addInitScript(() => {
    globalThis.WebSocket = class extends WebSocket {
      constructor(address) {
        super(address);
        globalThis.lastSocket = this;
      }
    };
  });
  await page.goto(url);
  await page.waitForFunction(() => globalThis.freeexile?.client.me);
  return page;
}

/** Walks to the first thing with such a verb and uses it, as a click on it does. */
function use(page, verb) {
  return page.evaluate((words) => {
    freeexile.pilot.use(freeexile.targets.all().find((it) => it.verb.startsWith(words)));
  }, verb);
}
