/** The FreeExile client. Generated messages are apart, in `@freeexile/client/messages`. */

export { Client } from "./client.js";
export type { ClientEvents, ClientOptions, Stats, WorldView } from "./client.js";
export { DecodeError } from "./codec/bytes.js";
export { message, registry, request, routed } from "./codec/message.js";
export type { Field, Init, MessageType, Registry, RequestType, RoutedType } from "./codec/message.js";
export { pack, unpack, type Packet } from "./codec/packet.js";
export type { Corrections } from "./motion/prediction.js";
export { stepOf, Terrain, type Vec2 } from "./motion/terrain.js";
export { NetworkState, type Backoff, type Login } from "./net/connection.js";
export { CloseCode, DisconnectedError, RefusedError, TimeoutError } from "./net/errors.js";
export type { RequestError } from "./net/errors.js";
export type { Clock, Socket } from "./net/platform.js";
export type { Biometrics, Session, Zone } from "./protocol.js";
export type { ComponentValue } from "./state/components.js";
export { Change, type Entity, type WorldEvents } from "./state/world.js";
