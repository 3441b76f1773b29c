// The served game in headless Chromium. Tests act through the page, and only look through `freeexile`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { launch } from "./chromium.js";
import { serve } from "./server.js";

// The campaign, with the elder and a jackal within a few steps of the start.
const ARENA = `
plugins.zones.zones.zone_boundless_sanctuary.type = "open_world"
plugins.zones.waypoint_radius = 1
plugins.npcs.places = [{ id = "elder_lam", zone = "zone_boundless_sanctuary", x = 32, y = 29 }]
plugins.monsters.spawners = [{ id = "dune_jackal", zone = "zone_boundless_sanctuary", x = 41, y = 32 }]
plugins.monsters.breeds.dune_jackal.aggro = 0
`;
const MARKUP = "<img src=x onerror=alert(1)>";

/** Gives a function that opens the game as a new guest. */
async function browse(t, config) {
  const url = (await serve(t, config)).replace("ws", "http");
  const newPage = await launch(t);
  return async (options) => {
    const page = await newPage({ viewport: { width: 700, height: 480 }, ...options });
    await page.addInitScript(() => {
      window.WebSocket = class extends WebSocket {
        constructor(...parts) {
          super(...parts);
          window.socket = this;
        }
      };
    });
    await page.goto(url);
    await playing(page);
    return page;
  };
}

const playing = (page) => page.waitForFunction(() => window.freeexile?.client.me && freeexile.game.skills.skills.length);
const player = (page) => page.evaluate(() => String(freeexile.game.playerId));
const press = (page, name) => page.getByRole("button", { name }).first().click();

/** Where the first entity of a kind is drawn. */
const spot = (page, kind) =>
  page.evaluate((kind) => {
    const [{ x, y }] = freeexile.game.entities(kind);
    const at = freeexile.stage.toScreen({ x, y: y - 0.5 });
    return [at.x, at.y];
  }, kind);

/** Waits until the server has had all of the player's moves, and gives how far off it has them. */
async function drift(page) {
  await page.waitForFunction(() => freeexile.client.stats.unacknowledged === 0 && freeexile.client.me.velocityX === 0);
  return page.evaluate(({ me } = freeexile.client) => Math.hypot(me.x - me.serverX, me.y - me.serverY));
}

async function say(page, text) {
  await page.keyboard.press("Enter");
  await page.keyboard.insertText(text);
  await page.keyboard.press("Enter");
}

test("two players in browsers meet, chat, talk, fight, trade and survive a dropped link", async (t) => {
  const open = await browse(t, ARENA);
  const [ann, bob] = [await open(), await open()];
  for (const page of [ann, bob]) await page.waitForFunction(() => freeexile.game.entities(1).length === 2);
  await ann.locator("#hud-ping", { hasText: /^\d+ ms$/ }).waitFor();

  await t.test("markup in a name and in chat is text", async () => {
    await ann.keyboard.press("KeyP");
    await ann.getByPlaceholder("A new name").fill(MARKUP);
    await press(ann, "Rename");
    await ann.locator("#who", { hasText: MARKUP }).waitFor();
    await ann.keyboard.press("Escape");
    await say(ann, "<b>xin chào</b>");
    await bob.locator("#chat-log", { hasText: `${MARKUP}:<b>xin chào</b>` }).waitFor();
    assert.equal(await bob.locator("img, #chat-log b").count(), 0);
  });

  await t.test("a party and a trade", async () => {
    await bob.keyboard.press("KeyP");
    await press(bob, "Invite");
    await press(ann, "Join");
    await bob.locator("#party", { hasText: MARKUP }).waitFor();
    await press(bob, "Trade");
    await bob.keyboard.press("Escape");
    await press(ann, "Trade");
    await press(bob, "All");
    await ann.locator("#trade section", { hasText: /They give.*Red Draught ×3/ }).waitFor();
    await press(ann, "Accept the trade");
    await bob.locator("#trade", { hasText: "accepted" }).waitFor();
    await press(bob, "Accept the trade");
    await ann.locator("[title=Drink]", { hasText: "6" }).waitFor();
  });

  await t.test("a talk gives a quest, and a kill counts for it and drops loot", async () => {
    await ann.keyboard.press("KeyE");
    await press(ann, "What needs doing?");
    await press(ann, "Accept");
    await ann.locator("#tracker", { hasText: "Slay dune jackals 0/6" }).waitFor();
    await ann.keyboard.press("Escape");
    await ann.mouse.click(...(await spot(ann, 3)));
    await ann.locator("#tracker", { hasText: "Slay dune jackals 1/6" }).waitFor();
    await bob.waitForFunction(() => freeexile.game.progress.progress.experience > 0);
    await ann.waitForFunction(() => freeexile.targets.inReach()?.verb.startsWith("Pick up"));
    const before = await ann.evaluate(() => freeexile.game.inventory.items.length + Number(freeexile.game.inventory.gold));
    await ann.keyboard.press("KeyE");
    await ann.waitForFunction((before) => freeexile.game.inventory.items.length + Number(freeexile.game.inventory.gold) > before, before);
  });

  await t.test("a dropped link and a reload both give the same player, who stops where the server does", async () => {
    const id = await player(bob);
    await bob.evaluate(() => (window.dropped = window.socket).close());
    await bob.waitForFunction(() => window.socket !== window.dropped && document.querySelector("#curtain").hidden);
    await playing(bob);
    await bob.keyboard.down("KeyA");
    await ann.waitForFunction(() => freeexile.game.entities(1).some(({ x }) => x < 30));
    await bob.keyboard.up("KeyA");
    assert.ok((await drift(bob)) <= 0.05);
    await bob.reload();
    await playing(bob);
    assert.equal(await player(bob), id);
  });
});

test("on a phone a drag walks, and a tap goes through a portal", async (t) => {
  const page = await (await browse(t, ""))({ viewport: { width: 400, height: 700 }, hasTouch: true, isMobile: true });
  const device = await page.context().newCDPSession(page);
  const touch = (type, ...touchPoints) => device.send("Input.dispatchTouchEvent", { type, touchPoints });
  await touch("touchStart", { x: 150, y: 300 });
  await touch("touchMove", { x: 250, y: 300 });
  await page.waitForFunction(() => freeexile.client.me.x > 50);
  await touch("touchEnd");
  assert.ok((await drift(page)) <= 0.05);
  const { x, y } = await page.evaluate(() => freeexile.stage.toScreen({ x: 56, y: 31 }));
  await page.touchscreen.tap(x, y);
  await page.locator("#zone-name", { hasText: "Amber Dunes" }).waitFor();
});
