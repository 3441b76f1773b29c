// The TypeScript client on a cluster of real nodes.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, NetworkState, unpack } from "@freeexile/client";
import { auth, chat } from "@freeexile/client/messages";
import WebSocket from "ws";
import { atEnd, until } from "./server.js";
import { cluster } from "./services.js";

test("in a cluster the client follows its player off a draining node, unseen", async (t) => {
  const nodes = await cluster(t, 2, "");
  const [dialled, seen, heard, requests] = [[], [], [], []];
  let redirected = () => {};
  const socket = (url) => {
    dialled.push(url);
    // This listener is ahead of the client's, so it acts while the client still has the old link.
    return new WebSocket(url).on("message", (data, binary) => binary && unpack(data).opcode === auth.Redirect.opcode && redirected());
  };
  const client = new Client({ url: nodes[0].url, socket, reconnect: { attempts: 0 } });
  const frames = setInterval(() => client.update(), 16);
  atEnd(t, () => (clearInterval(frames), client.close()));
  const { playerId } = await client.connect({ guest: true });
  await until(() => client.me);
  const holds = async ({ api }) => (await api("players")).some(({ id }) => id === Number(playerId));
  const [from, to] = (await holds(nodes[0])) ? nodes : nodes.toReversed();

  const spawn = client.me.serverX;
  client.steer(-1, 0);
  await until(() => client.me.serverX < spawn - 2);
  client.steer(0, 0);
  await until(() => client.stats.unacknowledged === 0 && client.me.velocityX === 0);
  const left = [client.me.serverX, client.me.serverY];

  for (const event of ["state", "login", "refused"]) client.on(event, (...what) => seen.push([event, ...what]));
  client.onMessage(chat.ChatMessage, ({ senderName, text }) => heard.push(`${senderName}: ${text}`));
  const say = (text) => client.send(chat.SendChatRequest, { channel: chat.ChatChannel.ZONE, text });
  redirected = () => {
    requests.push(client.request(chat.RenameRequest, { name: "Rover" }));
    queueMicrotask(() => say("between nodes"));
  };
  const before = client.session;
  dialled.length = 0;
  await from.api("drain", "POST");
  await until(() => seen.length || (client.session !== before && heard.length && from.child.exitCode !== null));

  assert.deepEqual(seen, []);
  assert.deepEqual([dialled, from.child.exitCode, await holds(to)], [[to.url], 0, true]);
  assert.equal(client.session.playerId, playerId);
  assert.deepEqual((await Promise.all(requests)).map((it) => it.success), [true]);
  await until(() => client.me);
  assert.deepEqual([client.me.serverX, client.me.serverY], left);

  client.steer(1, 0);
  await until(() => client.me.serverX > left[0] + 1);
  say("arrived");
  await until(() => heard.includes("Rover: arrived"));
  assert.deepEqual(heard, ["Rover: between nodes", "Rover: arrived"]);
  assert.deepEqual([seen, client.state], [[], NetworkState.AUTHENTICATED]);
});
