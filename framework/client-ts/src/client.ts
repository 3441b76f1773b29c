/** The client that a game holds. It joins the connection, the world and prediction together. */

import type { Init, RequestType, RoutedType } from "./codec/message.js";
import { frame, pack, type Packet } from "./codec/packet.js";
import { Emitter } from "./events.js";
import { Prediction, type Corrections } from "./motion/prediction.js";
import { Connection, NetworkState, type ConnectionOptions, type Login } from "./net/connection.js";
import { CloseCode, DisconnectedError, RefusedError } from "./net/errors.js";
import { systemClock, type Clock } from "./net/platform.js";
import { COMPACT_STATE, FULL_STATE, Layouts, Move, ZoneTerrain } from "./protocol.js";
import type { AuthResult, Biometrics, Session, Zone } from "./protocol.js";
import { CompactReader } from "./state/compact.js";
import type { StateReader } from "./state/frame.js";
import { FullReader } from "./state/full.js";
import { World, type Entity } from "./state/world.js";

export interface ClientOptions extends ConnectionOptions {
  /** How long a request waits for its reply, in milliseconds. The default is 15,000. */
  timeout?: number;
  clock?: Clock;
}

export interface ClientEvents {
  /** `cause` says why, for `RECONNECTING` and `DISCONNECTED`. */
  state: [state: NetworkState, cause?: Error];
  /** The player is in, for the first time or again. */
  login: [session: Session];
  /** They are in a new instance, or back after a drop. Every entity has just left. */
  zone: [zone: Zone];
  /** The server refused something that no promise waits for. */
  refused: [error: RefusedError];
}

export interface Stats {
  /** The last ping's round trip in milliseconds, or 0 before the first. */
  rtt: number;
  bytesIn: number;
  bytesOut: number;
  /** Moving inputs that the server has yet to acknowledge. */
  unacknowledged: number;
  corrections: Corrections;
}

/** The part of the world that is a game's to use. */
export type WorldView = Pick<World, "entities" | "tick" | "on">;

const SPEED = "freeexile.movement.Speed";
const TIMEOUT = 15_000;

export class Client extends Emitter<ClientEvents> {
  /** Who the player is, from the latest login. */
  session?: Session;
  /** Where they are. */
  zone?: Zone;
  private readonly scene = new World();
  private readonly packets = new Emitter<Record<number, [payload: Uint8Array]>>();
  private readonly clock: Clock;
  private readonly connection: Connection;
  private readonly prediction: Prediction;
  private reader?: StateReader;
  private biometrics?: Partial<Biometrics>;
  private updated?: number;

  constructor(private readonly options: ClientOptions) {
    super();
    this.clock = options.clock ?? systemClock;
    this.connection = new Connection(options, this.clock, {
      changed: (state, cause) => this.changed(state, cause),
      loggedIn: (result, unseen) => this.loggedIn(result, unseen),
      received: (packet) => this.received(packet),
      refused: (error) => this.emit("refused", error),
    });
    this.prediction = new Prediction(([dirX, dirY], inputSequence) => {
      const { biometrics } = this;
      this.send(Move, { dirX, dirY, inputSequence, clientTick: inputSequence, biometrics });
    });
  }

  get state(): NetworkState {
    return this.connection.state;
  }

  get world(): WorldView {
    return this.scene;
  }

  /** The player's own entity, once a frame has held it. */
  get me(): Entity | undefined {
    return this.session && this.scene.entities.get(this.session.entityId);
  }

  get stats(): Stats {
    const { rtt, bytesIn, bytesOut } = this.connection.telemetry;
    const { unacknowledged, corrections } = this.prediction;
    return { rtt, bytesIn, bytesOut, unacknowledged, corrections: { ...corrections } };
  }

  /** The server's clock, in milliseconds since the Unix epoch. */
  serverNow(): number {
    return this.clock.now() + this.connection.telemetry.clockOffset;
  }

  /**
   * Logs in, and stays in until `close` or a final close code. It keeps trying while the server
   * cannot be reached, and rejects with a `RefusedError` if the login is refused for good.
   */
  connect(login: Login): Promise<Session> {
    return this.connection.open(login);
  }

  close(): void {
    this.connection.close();
  }

  /** Rejects with a `RefusedError`, a `TimeoutError` or a `DisconnectedError`. */
  request<T, R>(type: RequestType<T, R>, value: Init<T>, timeout?: number): Promise<R> {
    return new Promise((resolve, reject) => {
      const link = this.connection.live;
      if (!link) throw new DisconnectedError(CloseCode.Lost, "not_logged_in");
      const patience = timeout ?? this.options.timeout ?? TIMEOUT;
      link.requests.ask(type, value, { resolve, reject }, patience);
    });
  }

  /** Sends without waiting, and says whether there was a connection. A refusal is an event. */
  send<T>(type: RoutedType<T>, value: Init<T>): boolean {
    const link = this.connection.live;
    if (!link) return false;
    if ("reply" in type) {
      // It still takes a place in line, or its reply would settle a later request.
      link.requests.ask(type as RequestType<T, unknown>, value, {
        resolve: () => undefined,
        reject: (error) => error instanceof RefusedError && this.emit("refused", error),
      });
    } else {
      link.send(pack(type, value));
    }
    return true;
  }

  /** Hears every message of a type, replies too. Gives the function that stops that. */
  onMessage<T>(type: RoutedType<T>, listener: (message: T) => void): () => void {
    return this.onPacket(type.opcode, (payload) => listener(type.decode(payload)));
  }

  /** Sends bytes from another encoder. Do not mix it with `request` for the same reply. */
  sendPacket(opcode: number, payload: Uint8Array): boolean {
    const link = this.connection.live;
    link?.send(frame({ opcode, payload }));
    return link !== undefined;
  }

  /** Hears the undecoded payloads of an opcode. Gives the function that stops that. */
  onPacket(opcode: number, listener: (payload: Uint8Array) => void): () => void {
    return this.packets.on(opcode, listener);
  }

  /** Holds a direction until the next call. One longer than 1 is shortened, and zero stops. */
  steer(x: number, y: number, biometrics?: Partial<Biometrics>): void {
    this.prediction.steer(x, y);
    this.biometrics = biometrics;
  }

  /** Call it once a frame, after `steer`. It sends inputs and sets every entity's `x` and `y`. */
  update(): void {
    const now = this.clock.now();
    this.prediction.advance(this.inTicks(now - (this.updated ?? now)));
    this.updated = now;
    if (!this.connection.live) return;
    this.scene.interpolate(this.inTicks(now));
    const { position } = this.prediction;
    if (position && this.session) this.scene.place(this.session.entityId, ...position);
  }

  private changed(state: NetworkState, cause?: Error): void {
    if (state !== NetworkState.AUTHENTICATED) this.prediction.reset();
    // While it reconnects, the last picture stays.
    if (state === NetworkState.DISCONNECTED) this.scene.clear();
    this.emit("state", state, cause);
  }

  private loggedIn(result: AuthResult, unseen: boolean): void {
    const full = this.options.sync === "full";
    this.session = result;
    this.reader = full ? new FullReader(result.entityId) : new CompactReader(result.tickRate);
    this.scene.catalogue.replace(result.components);
    if (unseen) this.prediction.reset();
    else this.emit("login", result);
  }

  private received({ opcode, payload }: Packet): void {
    if (opcode === FULL_STATE || opcode === COMPACT_STATE) this.applyState(payload);
    else if (opcode === ZoneTerrain.opcode) this.enterZone(ZoneTerrain.decode(payload));
    else if (opcode === Layouts.opcode) {
      this.scene.catalogue.replace(Layouts.decode(payload).components);
    }
    this.packets.emit(opcode, payload);
  }

  private enterZone(zone: Zone): void {
    if (!this.session) return;
    this.zone = zone;
    this.prediction.enter(zone, this.session.tickRate);
    this.scene.clear();
    this.emit("zone", zone);
  }

  private applyState(payload: Uint8Array): void {
    const { reader, scene } = this;
    if (!reader) return;
    reader.apply(payload);
    const own = reader.entities.find(({ id }) => id === this.session?.entityId);
    if (own) {
      // Without the movement plugin there is no speed, and the player goes where the server says.
      const speed = Number(scene.catalogue.read(own.components, SPEED)?.metres_per_second ?? 0);
      this.prediction.reconcile({ x: reader.x, y: reader.y, ack: reader.ack, speed });
    }
    scene.apply(reader, this.inTicks(this.clock.now()));
  }

  private inTicks(milliseconds: number): number {
    return (milliseconds * (this.session?.tickRate ?? 0)) / 1000;
  }
}
