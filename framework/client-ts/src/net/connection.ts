/** Keeps a player connected: logs in, and after a drop comes back with the session token. */

import type { Packet } from "../codec/packet.js";
import { Auth, AuthGuest, AuthSimulator, Redirect, type AuthResult } from "../protocol.js";
import { CloseCode, DisconnectedError, RefusedError } from "./errors.js";
import { Link, Telemetry } from "./link.js";
import { systemSocket, type Clock, type Socket } from "./platform.js";

export enum NetworkState {
  DISCONNECTED = 0,
  CONNECTING = 1,
  /** The socket is open, and the login is not yet answered. */
  CONNECTED = 2,
  AUTHENTICATED = 3,
  /** Waiting to try again, or opening that try's socket. */
  RECONNECTING = 4,
}

/** A new guest; a JWT, session token or studio's own token; or a simulator token for `--dev`. */
export type Login = { guest: true } | { token: string } | { simulator: string };

/** Try `n` waits half to all of `first * factor ** n` milliseconds, and at most `max`. */
export interface Backoff {
  first: number;
  factor: number;
  max: number;
  /** How many tries in a row may follow a failure. 0 turns reconnection off. */
  attempts: number;
}

export interface ConnectionOptions {
  url: string;
  /** The state stream. The default is `compact`. */
  sync?: "compact" | "full" | "none";
  reconnect?: Partial<Backoff>;
  /** Opens a socket. The default uses the global `WebSocket`. */
  socket?: (url: string) => Socket;
}

/** What a connection tells its owner. */
export interface ConnectionOwner {
  changed(state: NetworkState, cause?: Error): void;
  /** It is `unseen` if the player has only moved to another node. */
  loggedIn(result: AuthResult, unseen: boolean): void;
  received(packet: Packet): void;
  refused(error: RefusedError): void;
}

const BACKOFF: Backoff = { first: 1000, factor: 1.5, max: 10_000, attempts: Infinity };

/** How long opening a socket and logging in may take together. */
const LOGIN_DEADLINE = 15_000;

/** From one `open` to the final close. */
interface Run {
  login: Login;
  failures: number;
  resolve(result: AuthResult): void;
  reject(error: Error): void;
}

export class Connection {
  state = NetworkState.DISCONNECTED;
  readonly telemetry: Telemetry;
  private link?: Link;
  private run?: Run;
  private cancelTimer?: () => void;

  constructor(
    private readonly options: ConnectionOptions,
    private readonly clock: Clock,
    private readonly owner: ConnectionOwner,
  ) {
    this.telemetry = new Telemetry(clock);
  }

  /** The link, while the player is logged in on it. */
  get live(): Link | undefined {
    return this.state === NetworkState.AUTHENTICATED ? this.link : undefined;
  }

  open(login: Login): Promise<AuthResult> {
    if (this.run) return Promise.reject(new Error("already connected: call close() first"));
    return new Promise((resolve, reject) => {
      const run = (this.run = { login, failures: 0, resolve, reject });
      this.dial(run);
      if (this.run === run) this.enter(NetworkState.CONNECTING);
    });
  }

  close(cause: Error = new DisconnectedError(CloseCode.Goodbye, "goodbye")): void {
    const { run, link } = this;
    if (!run) return;
    this.run = this.link = undefined;
    this.cancelTimer?.();
    link?.end(CloseCode.Goodbye, "goodbye");
    run.reject(cause);
    this.enter(NetworkState.DISCONNECTED, cause);
  }

  /** After a redirect that fails, it starts again from the first address. */
  private dial(run: Run, hop?: { url: string; ticket: string }): void {
    let socket: Socket;
    try {
      socket = (this.options.socket ?? systemSocket)(hop?.url ?? this.options.url);
    } catch (error) {
      // A socket throws only for what no retry mends, such as a bad URL.
      return this.close(error as Error);
    }
    let refusal: RefusedError | undefined;
    const link: Link = new Link(socket, this.clock, this.telemetry, {
      opened: () => this.logIn(run, link, hop?.ticket, (error) => (refusal = error)),
      received: (packet) => {
        if (packet.opcode === Redirect.opcode) return this.dial(run, Redirect.decode(packet.payload));
        const stray = link.requests.receive(packet);
        if (stray) this.owner.refused(stray);
        if (this.link === link) this.owner.received(packet);
      },
      closed: (error) => {
        if (this.link === link) this.dropped(run, error.final && !(hop && refusal), refusal ?? error);
      },
    });
    const old = this.link;
    this.link = link;
    if (old) link.succeed(old);
    this.schedule(LOGIN_DEADLINE, () => link.end(CloseCode.Lost, "login_deadline"));
  }

  private logIn(run: Run, link: Link, ticket: string | undefined, refused: (error: RefusedError) => void): void {
    const login = ticket === undefined ? run.login : { token: ticket };
    const unseen = this.state === NetworkState.AUTHENTICATED;
    const [type, token] =
      "token" in login
        ? [Auth, login.token]
        : "simulator" in login
          ? [AuthSimulator, login.simulator]
          : [AuthGuest, ""];
    link.requests.ask(
      type,
      { token, sync: this.options.sync ?? "compact", terrain: true, follows: true },
      {
        resolve: (result) => {
          this.cancelTimer?.();
          run.login = { token: result.sessionToken };
          run.failures = 0;
          // Set first, so that whoever hears of the login can already send.
          this.state = NetworkState.AUTHENTICATED;
          run.resolve(result);
          link.loggedIn();
          this.owner.loggedIn(result, unseen);
          if (this.link === link && !unseen) this.owner.changed(NetworkState.AUTHENTICATED);
        },
        // The close that follows says whether to try again.
        reject: (error) => {
          if (error instanceof RefusedError) refused(error);
        },
      },
    );
    if (!unseen) this.enter(NetworkState.CONNECTED);
  }

  private dropped(run: Run, final: boolean, cause: Error): void {
    this.link = undefined;
    const { first, factor, max, attempts } = { ...BACKOFF, ...this.options.reconnect };
    if (final || run.failures >= attempts) return this.close(cause);
    // Jitter keeps everyone whom a restart dropped from coming back at one moment.
    const longest = Math.min(max, first * factor ** run.failures++);
    this.schedule(longest * (0.5 + Math.random() / 2), () => this.dial(run));
    this.enter(NetworkState.RECONNECTING, cause);
  }

  private schedule(delay: number, task: () => void): void {
    this.cancelTimer?.();
    this.cancelTimer = this.clock.after(delay, task);
  }

  /** Call it last: a listener may close or reopen the connection. */
  private enter(state: NetworkState, cause?: Error): void {
    this.state = state;
    this.owner.changed(state, cause);
  }
}
