/**
 * The few messages that the client itself speaks, with only the fields that it uses. They are
 * written out so that the core needs no generated code; a test holds them to the schema.
 */

import { message, request, routed, type Field } from "./codec/message.js";

export const FULL_STATE = 0x0011;
export const COMPACT_STATE = 0x0013;

/** How a plugin's component is laid out. */
export interface ComponentLayout {
  id: number;
  name: string;
  fields: { name: string; scalar: string; count: number }[];
}

/** Who the player is. */
export interface Session {
  role: string;
  entityId: number;
  /** Keep it to come back as the same player. For a guest it is the only way back. */
  sessionToken: string;
  playerId: bigint;
  tickRate: number;
}

export interface AuthResult extends Session {
  components: ComponentLayout[];
}

/** A zone's bounds and walls, in metres. */
export interface Zone {
  zone: string;
  width: number;
  height: number;
  /** Four numbers for each wall: its least x and y, and its greatest x and y. */
  walls: number[];
  /** Half the side of the player's square. */
  radius: number;
}

/** What a touch looks like to the device. */
export interface Biometrics {
  majorRadius: number;
  force: number;
  microTremorHz: number;
  trajectoryCurvature: number;
  deviceType: number;
  appAttestToken: Uint8Array;
}

export interface MoveInput {
  dirX: number;
  dirY: number;
  inputSequence: number;
  biometrics?: Biometrics;
  clientTick?: number;
}

export interface Credentials {
  token: string;
  sync: string;
  terrain: boolean;
  follows: boolean;
}

type Row = [no: number, name: string, type: Field["type"], rule?: Field["rule"]];

function table(...rows: Row[]): () => Field[] {
  return () => rows.map(([no, name, type, rule]) => ({ no, name, type, rule }));
}

const NETWORK = "freeexile.network.";
const AUTH = "freeexile.auth.";

export const Pong = routed<{ serverTimestampMs: bigint }>(
  `${NETWORK}PongMessage`,
  0x0002,
  table([2, "serverTimestampMs", "uint64"]),
);

export const Ping = request<{ clientTimestampMs: bigint }, { serverTimestampMs: bigint }>(
  `${NETWORK}PingMessage`,
  0x0001,
  () => Pong,
  table([1, "clientTimestampMs", "uint64"]),
);

export const Refusal = routed<{ code: string; message: string; opcode: number }>(
  `${NETWORK}Error`,
  0x000f,
  table([1, "code", "string"], [2, "message", "string"], [3, "opcode", "uint32"]),
);

const Touch = message(
  `${NETWORK}TouchBiometrics`,
  table(
    [1, "majorRadius", "float"],
    [2, "force", "float"],
    [3, "microTremorHz", "float"],
    [4, "trajectoryCurvature", "float"],
    [5, "deviceType", "uint32"],
    [6, "appAttestToken", "bytes"],
  ),
);

export const Move = routed<MoveInput>(
  `${NETWORK}PlayerMoveInput`,
  0x0010,
  table(
    [2, "dirX", "float"],
    [3, "dirY", "float"],
    [4, "inputSequence", "uint32"],
    [5, "biometrics", Touch, "optional"],
    [6, "clientTick", "uint32", "optional"],
  ),
);

const LayoutField = message(
  `${NETWORK}ComponentField`,
  table([1, "name", "string"], [2, "scalar", "string"], [3, "count", "uint32"]),
);

const Layout = message(
  `${NETWORK}ComponentLayout`,
  table([1, "id", "uint32"], [2, "name", "string"], [3, "fields", LayoutField, "repeated"]),
);

export const Layouts = routed<{ components: ComponentLayout[] }>(
  `${NETWORK}ComponentLayouts`,
  0x0014,
  table([1, "components", Layout, "repeated"]),
);

export const ZoneTerrain = routed<Zone>(
  `${NETWORK}ZoneTerrain`,
  0x0015,
  table(
    [1, "zone", "string"],
    [2, "width", "float"],
    [3, "height", "float"],
    [4, "walls", "float", "packed"],
    [5, "radius", "float"],
  ),
);

const LoggedIn = routed<AuthResult>(
  `${AUTH}AuthResult`,
  0x0007,
  table(
    [2, "role", "string"],
    [3, "entityId", "uint32"],
    [4, "sessionToken", "string"],
    [5, "playerId", "uint64"],
    [6, "tickRate", "uint32"],
    [7, "components", Layout, "repeated"],
    [8, "errorCode", "string"],
    [9, "errorMessage", "string"],
  ),
);

export const Redirect = routed<{ url: string; ticket: string }>(
  `${AUTH}Redirect`,
  0x000c,
  table([1, "url", "string"], [2, "ticket", "string"]),
);

const WANTS: Row[] = [
  [2, "sync", "string"],
  [4, "terrain", "bool"],
  [7, "follows", "bool"],
];
const WITH_TOKEN = table([1, "token", "string"], ...WANTS);

function login(name: string, opcode: number, fields: () => Field[]) {
  return request<Credentials, AuthResult>(AUTH + name, opcode, () => LoggedIn, fields);
}

export const Auth = login("Auth", 0x0004, WITH_TOKEN);
export const AuthGuest = login("AuthGuest", 0x0005, table(...WANTS));
export const AuthSimulator = login("AuthSimulator", 0x0006, WITH_TOKEN);
