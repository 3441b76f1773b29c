// protobufjs as the independent side: it knows only the published names and numbers.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import protobuf from "protobufjs";
import WebSocket from "ws";
import { ROOT, serve, until } from "./server.js";

// Each message's fields, which are numbered from 1.
const FIELDS = {
  "network.PlayerMoveInput": "uint32 entity_id,float dir_x,float dir_y,uint32 input_sequence,TouchBiometrics biometrics",
  "network.TouchBiometrics": "float major_radius,float force,float micro_tremor_hz,float trajectory_curvature,uint32 device_type,bytes app_attest_token",
  "network.EntitySnapshot": "uint32 entity_id,float pos_x,float pos_y,float velocity_x,float velocity_y,uint32 current_hp,uint32 max_hp,uint32 animation_state,uint64 last_processed_input_seq",
  "network.WorldStateSync": "uint64 server_tick,repeated EntitySnapshot entities",
  "combat.CastMartialSkillRequest": "uint32 caster_entity_id,uint32 skill_id,float target_x,float target_y,uint32 active_weapon_set,uint64 client_timestamp_ms,bool auto_weapon_swapped",
  "combat.PhantomEvasionRequest": "uint32 entity_id,float evasion_dir_x,float evasion_dir_y,uint64 client_timestamp_ms",
  "combat.CombatDamageEvent": "uint32 source_entity_id,uint32 target_entity_id,uint32 raw_damage,uint32 mitigated_damage,bool is_critical,bool target_evaded,FiveElementsType element,uint32 recoil_damage_to_source",
  "map_zone.ZoneInfoPayload": "string zone_id,string name,ZoneType zone_type,ZoneEnvironment environment,uint32 min_level,float bounds_width,float bounds_height,repeated WaypointData waypoints,repeated ZonePortalData portals,repeated string npc_ids",
  "map_zone.WaypointData": "string waypoint_id,string name,string zone_id,float x,float y,float z,bool is_unlocked",
  "map_zone.EnterZoneResponse": "bool success,string error_message,ZoneInfoPayload current_zone,float spawn_x,float spawn_y",
};
// Runs of names, each with the first one's number.
const ENUMS = [
  ["combat.FiveElementsType", 0, "KIM MOC THUY HOA THO"],
  ["map_zone.ZoneType", 1, "SANCTUARY OPEN_WORLD DUNGEON SECRET_CHAMBER"],
  ["map_zone.ZoneEnvironment", 1, "NORMAL SANDSTORM MIASMA CHILL HEAT VOID"],
];
const OPCODES = [
  ["network", 0x01, "PingMessage PongMessage"],
  ["network", 0x10, "PlayerMoveInput WorldStateSync EntitySnapshot"],
  ["combat", 0x20, "CastMartialSkillRequest PhantomEvasionRequest CombatDamageEvent"],
  ["map_zone", 0x30, "EnterZoneRequest EnterZoneResponse WaypointTeleportRequest WaypointTeleportResponse"],
  ["npc", 0x40, "InteractNpcRequest InteractNpcResponse SelectDialogueChoiceRequest SelectDialogueChoiceResponse"],
  ["portal", 0x50, "OpenTownPortalRequest OpenTownPortalResponse EnterTownPortalRequest EnterTownPortalResponse"],
  ["chat", 0x60, "SendChatRequest ChatMessage"],
  ["quest", 0x70, "QuestProgressSyncNotice"],
];

const published = new protobuf.Root();
for (const [full, fields] of Object.entries(FIELDS).filter(([it]) => it.startsWith("network"))) {
  const body = fields.split(",").map((field, at) => `${field} = ${at + 1};`).join("");
  protobuf.parse(`syntax = "proto3"; message ${full.split(".")[1]} {${body}}`, published);
}

function simulator(t, url) {
  const socket = new WebSocket(url);
  const heard = { json: [], states: [] };
  const ping = () => socket.send(JSON.stringify({ type: "ping", client_ts: Date.now() }));
  socket.on("open", () => {
    ping();
    const timer = setInterval(ping, 2000);
    t.after(() => clearInterval(timer));
    socket.send(JSON.stringify({ type: "auth_simulator", token: "DEV_SIMULATOR_TOKEN_LOCAL" }));
  });
  socket.on("message", (data, binary) => {
    if (!binary) heard.json.push(JSON.parse(data));
    else if (data.readUInt16BE() === 0x11) {
      heard.states.push(published.lookupType("WorldStateSync").decode(data.subarray(2)));
    }
  });
  return {
    said: (type) => heard.json.filter((it) => it.type === type),
    sees: (id) => heard.states.at(-1)?.entities.find((it) => it.entityId === id),
    move(input) {
      const biometrics = { majorRadius: 20, force: 1, microTremorHz: 10.2, trajectoryCurvature: 0.85, deviceType: 1 };
      const bytes = published.lookupType("PlayerMoveInput").encode({ ...input, biometrics }).finish();
      socket.send(Buffer.concat([Buffer.of(0, 0x10), bytes]));
    },
  };
}

test("a simulator is welcomed, logs in, moves and has each ping answered", async (t) => {
  const client = simulator(t, await serve(t));
  const { authorized, role, entity_id: entityId } = await until(() => client.said("auth_result")[0]);
  assert.deepEqual([client.said("welcome")[0].authoritative, authorized, role], [true, true, "simulator"]);
  await until(() => client.sees(entityId));
  client.move({ entityId, dirX: -1, dirY: 0, inputSequence: 7 });
  await until(() => Number(client.sees(entityId).lastProcessedInputSeq) === 7);
  assert.ok(client.sees(entityId).posX < 20);
  assert.equal(client.sees(entityId).posY, 20);
  const pong = await until(() => client.said("pong")[1]);
  assert.deepEqual([typeof pong.client_ts, typeof pong.server_ts], ["number", "number"]);
});

test("two simulators with the local token are two players who see each other", async (t) => {
  const url = await serve(t);
  const clients = [simulator(t, url), simulator(t, url)];
  const ids = await Promise.all(clients.map((it) => until(() => it.said("auth_result")[0]?.entity_id)));
  assert.notEqual(ids[0], ids[1]);
  await until(() => clients[0].sees(ids[1]) && clients[1].sees(ids[0]));
});

test("the schema has the published names, numbers and opcodes", () => {
  const root = new protobuf.Root();
  // It reads an option without its definition.
  root.resolvePath = (_, file) => (file.startsWith("freeexile/") ? null : `${ROOT}/proto/schema/${file}`);
  root.loadSync(readdirSync(`${ROOT}/proto/schema`), { keepCase: true }).resolveAll();
  for (const [name, fields] of Object.entries(FIELDS)) {
    const { fieldsById } = root.lookupType(`.freeexile.${name}`);
    fields.split(",").forEach((wanted, at) => {
      const field = fieldsById[at + 1];
      assert.equal(`${field.repeated ? "repeated " : ""}${field.type} ${field.name}`, wanted);
    });
  }
  for (const [name, first, words] of ENUMS) {
    const { values } = root.lookupEnum(`.freeexile.${name}`);
    words.split(" ").forEach((word, at) => assert.equal(values[word], first + at, word));
  }
  for (const [pkg, first, names] of OPCODES) {
    names.split(" ").forEach((name, at) => {
      const { options } = root.lookupType(`.freeexile.${pkg}.${name}`);
      assert.equal(options["(freeexile.opcode)"], first + at, name);
    });
  }
});
