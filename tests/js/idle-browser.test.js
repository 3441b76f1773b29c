// The idle page in headless Chromium, at a phone's size.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { test } from "node:test";
import { launch } from "./chromium.js";
import { serve, until } from "./server.js";

const PHONE = { viewport: { width: 390, height: 760 }, hasTouch: true, isMobile: true };
const BOT_TOKEN = "1234567:made-up-for-this-test";
const MARKUP = "<img src=x onerror=alert(1)>";

// The test decides when each fight ends. A new hero meets only the ogre, who does little harm and
// would stand for many minutes, but falls to one blow in a rage. That gives a level, and after it
// there is only the dragon, who kills with one blow.
const others = ["wolf", "boar", "spider", "bandit", "troll", "wraith", "demon", "wyrm"];
const ARENA = `
[plugins.idle]
elite.chance = 0
buffs.haste = { duration = "10m", cooldown = "10m" }
buffs.rage = { magnitude = 60000, duration = "10m", cooldown = "10m" }
enemies.ogre = { name = "Ogre", levels = [1, 1], hp = 7000, attack = 1, defense = 0, speed = 0.2, xp = 110, gold = 7 }
enemies.dragon = { name = "Dragon", levels = [2, 300], hp = 1000000000, attack = 1000000, defense = 0, speed = 2, xp = 1, gold = 1 }
${others.map((id) => `enemies.${id}.levels = [300, 300]`).join("\n")}
`;

/** Passes the page's sockets through the test, which hears them and can cut them. */
async function tap(page) {
  const wire = { heard: [], cut: false, last: (type) => wire.heard.findLast((it) => it.type === type)?.payload };
  await page.routeWebSocket(/\/api\/v1\/ws/, (socket) => {
    if (wire.cut) return socket.close({ code: 1001 });
    const server = socket.connectToServer();
    wire.drop = () => Promise.all([server.close(), socket.close({ code: 1001 })]);
    server.onMessage((text) => {
      if (text !== "pong") wire.heard.push(JSON.parse(text));
      socket.send(text);
    });
  });
  return wire;
}

/** What Telegram puts in a Mini App's address. */
function launchParameters(user, { token = BOT_TOKEN, age = 0 } = {}) {
  const fields = new URLSearchParams({ auth_date: Math.floor(Date.now() / 1000) - age, query_id: "AAE", user: JSON.stringify(user) });
  const secret = createHmac("sha256", "WebAppData").update(token).digest();
  fields.set("hash", createHmac("sha256", secret).update([...fields].map((it) => it.join("=")).join("\n")).digest("hex"));
  return `#${new URLSearchParams({ tgWebAppData: fields, tgWebAppVersion: "8.0" })}`;
}

const shows = (page, selector, hasText) => page.locator(selector, { hasText }).waitFor();
const figure = async (page, selector) => parseInt((await page.textContent(selector)).replaceAll(",", ""));

test("an idle hero fights, buffs, reconnects mid-fight, dies and revives", async (t) => {
  const url = (await serve(t, ARENA)).replace("ws", "http");
  const page = await (await launch(t))(PHONE);
  const wire = await tap(page);
  await page.goto(`${url}/idle`);

  await t.test("a fight starts by itself, and its blows are shown", async () => {
    await shows(page, "#enemy-name", "Ogre");
    await until(async () => (await figure(page, "#enemy-hp")) < wire.last("combat_start").enemy.maxHp);
    const shown = await figure(page, "#enemy-hp");
    assert.ok(wire.heard.some(({ type, payload }) => type === "attack" && payload.enemyHp === shown));
  });

  await t.test("a buff is paid for, shown, and cools down", async () => {
    const haste = page.getByRole("button", { name: "haste" });
    const [gold, cost] = [await figure(page, "#gold"), parseInt(await haste.locator("small").textContent())];
    await haste.tap();
    await shows(page, "#effects", /haste \d+ s/);
    assert.ok(cost > 0);
    assert.equal(await figure(page, "#gold"), gold - cost);
    assert.ok(await haste.isDisabled());
  });

  await t.test("a dropped link shows, and the same fight goes on", async () => {
    const { enemy } = wire.last("combat_start");
    wire.cut = true;
    await wire.drop();
    await shows(page, "#status", "Reconnecting…");
    const before = await figure(page, "#enemy-hp");
    Object.assign(wire, { heard: [], cut: false });
    await page.locator("#veil").waitFor({ state: "hidden" });
    const resumed = (await until(() => wire.last("combat_start"))).enemy;
    assert.deepEqual(wire.heard.slice(0, 2).map((it) => it.type), ["hero_state", "combat_start"]);
    assert.equal(resumed.id, enemy.id);
    assert.ok(resumed.hp <= before);
    await shows(page, "#effects", "haste");
    await until(async () => (await figure(page, "#enemy-hp")) < resumed.hp);
  });

  await t.test("rage wins it, and the rewards are shown", async () => {
    await page.getByRole("button", { name: "rage" }).tap();
    await shows(page, "#log", "You have reached level 2.");
    const { xpGained, goldGained, newGold } = wire.last("combat_end");
    await shows(page, "#log", `Victory: ${xpGained} XP, ${goldGained} gold`);
    await shows(page, "#level", "2");
    assert.equal(await figure(page, "#gold"), newGold);
  });

  await t.test("the dead can only revive, and then fight again", async () => {
    await shows(page, "#log", "Killed by Dragon.");
    await shows(page, "#caption", "You have fallen");
    assert.equal(await figure(page, "#hp"), 0);
    assert.equal(await page.locator("#buffs button:enabled").count(), 0);
    const lost = wire.last("combat_start").enemy.id;
    await page.getByRole("button", { name: "Revive" }).tap();
    await until(() => wire.last("combat_start").enemy.id > lost);
    const { heroHp, heroMaxHp } = wire.last("combat_start");
    assert.equal(heroHp, heroMaxHp);
    await page.locator("#log li", { hasText: "Killed by Dragon." }).nth(1).waitFor();
  });

  await t.test("a reload gives the same hero", async () => {
    const name = await page.textContent("#name");
    await page.reload();
    await shows(page, "#level", "2");
    assert.equal(await page.textContent("#name"), name);
  });
});

test("as a Mini App the idle page logs in with Telegram's initData", async (t) => {
  const url = (await serve(t, `telegram.bot_token = "${BOT_TOKEN}"`)).replace("ws", "http");
  const newPage = await launch(t, /status of 401/);
  const user = { id: 4242, first_name: `Lâm & ${MARKUP}` };
  const open = async (options) => {
    const page = await newPage(PHONE);
    await page.addInitScript(() => {
      window.told = [];
      window.TelegramWebviewProxy = { postEvent: (type) => window.told.push(type) };
      // As in a frame that is denied storage.
      Object.defineProperty(window, "localStorage", { get: () => { throw new DOMException("denied", "SecurityError"); } });
    });
    await page.goto(`${url}/idle${launchParameters(user, options)}`);
    return page;
  };
  const first = await open();

  await t.test("the hero has the user's name, as text", async () => {
    await shows(first, "#name", user.first_name);
    await first.getByText("Leaderboard").tap();
    await shows(first, "#ranks", user.first_name);
    assert.equal(await first.locator("img").count(), 0);
    assert.deepEqual(await first.evaluate(() => window.told.slice(0, 2)), ["web_app_ready", "web_app_expand"]);
    assert.equal(await first.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width);
  });

  await t.test("a second device takes the hero over, and the first can take it back", async () => {
    const second = await open();
    await shows(first, "#status", "open somewhere else");
    await first.getByRole("button", { name: "Play here" }).tap();
    await shows(second, "#status", "open somewhere else");
    await shows(first, "#name", user.first_name);
  });

  await t.test("another bot's data and old data are refused", async () => {
    for (const [options, why] of [[{ token: "7654321:another" }, "was not accepted"], [{ age: 2 * 86_400 }, "has expired"]]) {
      const page = await open(options);
      await shows(page, "#status", why);
      assert.ok(await page.locator("#game").isHidden());
    }
  });
});
