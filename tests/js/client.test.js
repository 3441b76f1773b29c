// The TypeScript client, against the shared vectors and a real server.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, NetworkState, pack, Terrain, unpack } from "@freeexile/client";
import { auth, chat } from "@freeexile/client/messages";
import WebSocket from "ws";
import { CompactReader } from "../../framework/client-ts/dist/state/compact.js";
import { BINARY, ROOT, serve, until } from "./server.js";

const vectors = (name) => JSON.parse(readFileSync(`${ROOT}/proto/vectors/${name}.json`)).cases;

function open(t, options) {
  const client = new Client({ socket: (url) => new WebSocket(url), ...options });
  t.after(() => client.close());
  return client;
}

test("the generated messages are fresh", () => {
  const flags = "codegen proto/schema --out framework/client-ts/src/generated --runtime ../index.js --check";
  const run = () => execFileSync(join(dirname(BINARY), "freeexile"), flags.split(" "), { cwd: ROOT });
  assert.doesNotThrow(run, "run `npm run codegen`");
});

test("collision is the server's, bit for bit", () => {
  for (const { from, path, radius, size, tick_rate, velocity, walls } of vectors("collision")) {
    const terrain = new Terrain({ width: size[0], height: size[1], walls: walls.flat() });
    const step = velocity.map((it) => it * Math.fround(1 / tick_rate));
    let at = from;
    assert.deepEqual(path.map(() => (at = terrain.slide(at, step, radius))), path);
  }
});

test("compact frames decode as the server means them", () => {
  const reader = new CompactReader(30);
  for (const { frame, tick, ack, position, entities } of vectors("compact")) {
    reader.apply(Buffer.from(frame, "hex"));
    const held = reader.entities.map(({ id, kind, animation, ...it }) => ({
      ...{ id, kind, animation, at: [it.atX, it.atY], step: [it.stepX, it.stepY] },
      health: [it.hp, it.maxHp],
      components: Object.fromEntries([...it.components].map(([n, bytes]) => [n, Buffer.from(bytes).toString("hex")])),
    }));
    assert.deepEqual([reader.tick, reader.ack, [reader.x, reader.y], held], [tick, ack, position, entities]);
  }
});

test("a dropped link resumes the player, and a takeover is final", async (t) => {
  const url = await serve(t);
  let socket;
  const client = open(t, { url, sync: "full", reconnect: { first: 20 }, socket: () => (socket = new WebSocket(url)) });
  const first = await client.connect({ guest: true });
  await assert.rejects(client.request(auth.AuthGuest, {}), { name: "RefusedError", code: "already_logged_in" });
  assert.equal((await until(() => client.me)).component("freeexile.movement.Speed").metres_per_second, 5);
  socket.terminate();
  await until(() => client.session !== first);
  assert.equal(client.session.entityId, first.entityId);
  await open(t, { url }).connect({ token: first.sessionToken });
  await until(() => client.state === NetworkState.DISCONNECTED);
  await assert.rejects(client.connect({ token: "no" }), { code: "invalid_token" });
});

test("what is sent during two redirects in a row arrives once, in order", async (t) => {
  const sockets = [];
  const socket = (url) => {
    const sent = [];
    sockets.push({ url, sent, send: (frame) => sent.push(unpack(frame).opcode), close() {} });
    return sockets.at(-1);
  };
  const receive = (type, value) => sockets.at(-1).onmessage({ data: pack(type, value) });
  const client = open(t, { url: "first", socket });
  const connected = client.connect({ guest: true });
  sockets[0].onopen();
  receive(auth.AuthResult, { success: true, tickRate: 30 });
  await connected;
  receive(auth.Redirect, { url: "second", ticket: "a" });
  client.send(chat.SendChatRequest, { text: "hello" });
  const renamed = client.request(chat.RenameRequest, { name: "Rover" });
  sockets[1].onopen();
  receive(auth.Redirect, { url: "third", ticket: "b" });
  sockets[2].onopen();
  receive(auth.AuthResult, { success: true, tickRate: 30 });
  receive(chat.ChatResult, { success: true });
  await renamed;
  const opcodes = [chat.SendChatRequest.opcode, chat.RenameRequest.opcode];
  const arrived = sockets.map(({ url, sent }) => [url, sent.filter((it) => opcodes.includes(it))]);
  assert.deepEqual(arrived, [["first", []], ["second", []], ["third", opcodes]]);
});

// The client and the link run on a virtual clock, which waits whenever the server is behind. A
// loaded machine so makes the test slower, but cannot overflow the server's input queue.
for (const [name, latency, jitter] of [["a clean link", 0, 0], ["150 ms each way with 30 ms jitter", 150, 30]]) {
  test(`running and turning along a wall needs no correction on ${name}`, async (t) => {
    let [now, sent, seed] = [0, 0, 1];
    const [up, down, raw] = [[], [], new CompactReader(30)];
    const delay = (lane, task) => {
      seed = (seed * 16807) % 2147483647;
      lane.push({ task, due: now + latency + jitter * (seed / 2 ** 30 - 1) });
    };
    const socket = (url) => {
      const real = Object.assign(new WebSocket(url), { binaryType: "arraybuffer" });
      const pass = (data) => {
        if (unpack(data).opcode === 0x10) sent++;
        real.send(data);
      };
      const slow = { send: (data) => delay(up, () => pass(data)), close: () => real.terminate() };
      real.onerror = (event) => slow.onerror(event);
      real.onopen = () => slow.onopen();
      real.onmessage = ({ data }) => {
        if (typeof data !== "string" && unpack(data).opcode === 0x13) raw.apply(unpack(data).payload);
        delay(down, () => slow.onmessage({ data }));
      };
      return slow;
    };
    const client = open(t, { url: await serve(t), socket, clock: { now: () => now, after: () => () => {} } });
    const frame = () => {
      now += 1000 / 60;
      for (const lane of [up, down]) while (lane[0]?.due <= now) lane.shift().task();
      client.update();
      return true;
    };
    const connected = client.connect({ guest: true });
    await until(() => frame() && client.me);
    await connected;
    let farthest = 0;
    for (const direction of [[1, 1], [1, -1], [-1, 0.3], [1, 0.5]]) {
      client.steer(...direction);
      for (let count = 0; count < 47; count++, await sleep(16)) {
        await until(() => sent - raw.ack < 5 && frame());
        farthest = Math.max(farthest, client.me.x);
      }
    }
    client.steer(0, 0);
    const stopped = [client.me.x, client.me.y];
    for (let count = 0; count < 3 || client.stats.unacknowledged > 0; count++, await sleep(16)) {
      await until(() => sent - raw.ack < 5 && frame());
      assert.deepEqual([client.me.x, client.me.y], stopped);
    }
    assert.equal(farthest, 22 - client.zone.radius);
    assert.deepEqual([raw.x, raw.y], stopped);
    assert.deepEqual(client.stats.corrections, { soft: 0, hard: 0, last: 0, largest: 0 });
  });
}
