// The operators' console in headless Chromium, with real players and a real mod.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHmac } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { env } from "node:process";
import { test } from "node:test";
import { Client, CloseCode } from "@freeexile/client";
import { chat } from "@freeexile/client/messages";
import NodeSocket from "ws";
import { launch } from "./chromium.js";
import { atEnd, BINARY, ROOT, start, until } from "./server.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const SECRET = "made up for this test, and long enough";
const CONFIG = `
mods = { folder = "mods", watch = false }
auth.jwt.secret = "${SECRET}"
`;

/** Builds the example mod in C, which takes a moment where one in Rust takes minutes. */
function buildDice(folder) {
  const PATH = [dirname(BINARY), join(ROOT, "target/tools/bin"), env.PATH].join(delimiter);
  execFileSync(join(ROOT, "examples/mods/dice/build.sh"), [join(folder, "mods")], { env: { ...env, PATH }, stdio: "pipe" });
}

/** A player who logs in under a name, and takes it in chat too. */
async function player(t, url, sub, name) {
  const claims = { sub, name, exp: Math.floor(Date.now() / 1000) + 3600 };
  const signed = [{ alg: "HS256", typ: "JWT" }, claims].map((it) => Buffer.from(JSON.stringify(it)).toString("base64url")).join(".");
  const client = new Client({ url, socket: (url) => new NodeSocket(url) });
  atEnd(t, () => client.close());
  await client.connect({ token: `${signed}.${createHmac("sha256", SECRET).update(signed).digest("base64url")}` });
  await until(() => client.me);
  await client.request(chat.RenameRequest, { name });
  return client;
}

test("an operator runs the server from the console", async (t) => {
  const { url, admin, token, api, child, cwd } = await start(t, CONFIG, buildDice);
  const [ann, bob] = [await player(t, url, "ann", MARKUP), await player(t, url, "bob", "Bob")];
  const page = await (await launch(t, /Failed to load resource/))({ viewport: { width: 1400, height: 1000 } });
  const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  const row = (table, hasText) => page.locator(`#${table} tbody tr`, { hasText });
  const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
  const signIn = async (token) => {
    await page.getByLabel("Admin token").fill(token);
    await press("Sign in");
  };
  const assertEmpty = async () => {
    await page.locator("#login").waitFor();
    assert.ok(await page.locator("#console").isHidden());
    assert.equal(await page.locator("td, dd:not(:empty)").count(), 0);
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);
  };
  await page.goto(admin);

  await t.test("a wrong token shows nothing", async () => {
    for (const wrong of [token.slice(1), "mật khẩu"]) {
      await signIn(wrong);
      await shows("#refusal", "not this server's admin token");
      await assertEmpty();
    }
  });

  await t.test("the right one shows the live server", async () => {
    await signIn(token);
    await shows("#health", "healthy");
    await shows("#player-count", "2");
    await shows("#p99", /\d/);
    await shows("#instances .chosen", "zone_boundless_sanctuary");
    await page.waitForFunction(() => {
      const map = document.querySelector("#map");
      const { data } = map.getContext("2d").getImageData(0, 0, map.width, map.height);
      return data.some((red, at) => at % 4 === 0 && red === 0x6f && data[at + 1] === 0xb3 && data[at + 2] === 0xe8);
    });
    assert.ok(await page.locator("#cluster").isHidden());
  });

  await t.test("markup in a name and in an announcement is text", async () => {
    await press("Inspect", row("players", MARKUP));
    await shows("#player-records", MARKUP);
    await press("Close");
    const heard = [];
    bob.onMessage(chat.ChatMessage, (message) => heard.push(message.text));
    await page.getByLabel("Command", { exact: true }).selectOption("announce");
    await page.getByLabel("Its fields").fill(JSON.stringify({ text: MARKUP }));
    await press("Run");
    await until(() => heard.includes(MARKUP));
    await row("audit", MARKUP).waitFor();
    assert.equal(await page.locator("img").count(), 0);
  });

  await t.test("a muted player cannot speak", async () => {
    page.once("dialog", (dialog) => dialog.accept("5"));
    await press("Inspect", row("players", "Bob"));
    await press("Mute…");
    await row("audit", '{"seconds":300}').waitFor();
    await shows("#notice:not(.bad)", /^(?!Working)./);
    let refusal;
    bob.on("refused", (error) => (refusal = error));
    bob.send(chat.SendChatRequest, { text: "hello" });
    assert.equal((await until(() => refusal)).code, "muted");
  });

  await t.test("a kick ends that player's connection and no other", async () => {
    let cause;
    ann.on("state", (_, why) => (cause = why));
    await press("Kick", row("players", MARKUP));
    assert.equal((await until(() => cause)).closeCode, CloseCode.Kicked);
    await row("players", MARKUP).waitFor({ state: "detached" });
    await row("audit", `POST /api/players/${ann.session.playerId}/kick`).waitFor();
    assert.deepEqual((await api("players")).map((it) => it.name), ["Bob"]);
  });

  await t.test("a player who has left can be banned, and let back", async () => {
    const { playerId, sessionToken } = ann.session;
    page.once("dialog", (dialog) => dialog.accept("cheating"));
    await page.getByLabel("Name or id").fill(String(playerId));
    await press("Inspect this id");
    await press("Ban…");
    await shows("#notice", "is banned");
    await assert.rejects(ann.connect({ token: sessionToken }), { code: "banned" });
    await press("Inspect this id");
    await press("Lift a ban");
    await shows("#notice", "no longer banned");
    assert.equal((await ann.connect({ token: sessionToken })).playerId, playerId);
  });

  await t.test("a reload runs the mod's new file, and a bad file leaves the old one running", async () => {
    const file = join(cwd, "mods/dice.wasm");
    await row("plugins", "dice 1.0").waitFor();
    writeFileSync(file, readFileSync(file, "latin1").replace("1.0\0", "2.0\0"), "latin1");
    await press("Reload", row("plugins", "dice"));
    await row("plugins", "dice 2.0").waitFor();
    await page.locator("#upload").setInputFiles({ name: "dice.wasm", mimeType: "application/wasm", buffer: Buffer.from("no") });
    await shows("#notice.bad", "dice.wasm");
    const { version, state } = (await api("mods")).find((it) => it.name === "dice");
    assert.deepEqual([version, state], ["2.0", "running"]);
  });

  await t.test("a mod is disabled and enabled", async () => {
    await press("Disable", row("plugins", "dice"));
    await press("Enable", row("plugins", /dice.*disabled/));
    await row("plugins", /dice 2\.0.*running/).waitFor();
  });

  await t.test("signing out leaves nothing, and a server that has gone is not shown as healthy", async () => {
    await press("Sign out");
    await assertEmpty();
    await signIn(token);
    await shows("#health", "healthy");
    page.once("dialog", (dialog) => dialog.accept());
    await press("Drain and stop");
    await until(() => child.exitCode === 0);
    await shows("#health.bad", "does not answer");
  });
});
