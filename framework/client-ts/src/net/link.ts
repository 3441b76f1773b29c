/** One socket's life: its frames, its requests, its heartbeat and its end. */

import { DecodeError } from "../codec/bytes.js";
import { unpack, type Packet } from "../codec/packet.js";
import { Auth, AuthGuest, AuthSimulator, Move, Ping } from "../protocol.js";
import { CloseCode, DisconnectedError } from "./errors.js";
import type { Clock, Socket } from "./platform.js";
import { Requests } from "./requests.js";

const PING_INTERVAL = 2000;

/** A link is dead after this many pings with nothing heard. Counting forgives a frozen page. */
const SILENT_PINGS = 4;

/** How many of the latest pings the server's clock is judged by. */
const CLOCK_SAMPLES = 8;

const isLinks = (opcode: number): boolean =>
  [Ping, Auth, AuthGuest, AuthSimulator].some((type) => type.opcode === opcode);

/** What has been measured, over all of a client's connections. */
export class Telemetry {
  /** The last ping's round trip in milliseconds, or 0 before the first. */
  rtt = 0;
  /** Frames' bytes, without the WebSocket headers. */
  bytesIn = 0;
  bytesOut = 0;
  /** What to add to the client's clock to get the server's. */
  clockOffset: number;
  private samples: { rtt: number; offset: number }[] = [];

  constructor(clock: Clock) {
    this.clockOffset = Date.now() - clock.now();
  }

  notePong(sent: number, received: number, serverTime: number): void {
    this.rtt = received - sent;
    const sample = { rtt: this.rtt, offset: serverTime - (sent + received) / 2 };
    // A sample is within half its round trip of the truth. An old one that cannot agree with this
    // one is from before a clock jumped or the device slept.
    const agree = this.samples.filter(
      (old) => Math.abs(old.offset - sample.offset) <= (old.rtt + sample.rtt) / 2 + 1,
    );
    this.samples = agree.concat(sample).slice(-CLOCK_SAMPLES);
    this.clockOffset = this.samples.reduce((best, it) => (it.rtt < best.rtt ? it : best)).offset;
  }
}

/** What a link tells its owner. After `closed` it tells nothing more. */
export interface LinkOwner {
  opened(): void;
  received(packet: Packet): void;
  closed(error: DisconnectedError): void;
}

export class Link {
  requests: Requests;
  /** What waits for the login on another node. */
  private backlog?: ArrayBuffer[];
  private ended = false;
  private silentPings = 0;
  private lastPing = Infinity;
  private cancelPing?: () => void;

  constructor(
    private readonly socket: Socket,
    private readonly clock: Clock,
    private readonly telemetry: Telemetry,
    private readonly owner: LinkOwner,
  ) {
    this.requests = new Requests(clock, (frame) => this.send(frame));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      this.ping();
      owner.opened();
    };
    socket.onmessage = ({ data }: { data: string | ArrayBuffer }) => this.receive(data);
    // A close always follows, but `ws` throws an error that nothing listens for.
    socket.onerror = () => undefined;
    socket.onclose = ({ code, reason }: { code: number; reason: string }) => this.end(code, reason);
  }

  send(frame: ArrayBuffer): void {
    if (this.ended) return;
    const { opcode } = unpack(frame);
    if (this.backlog && !isLinks(opcode)) {
      // An input is for the place that the player has left.
      if (opcode !== Move.opcode) this.backlog.push(frame);
      return;
    }
    this.telemetry.bytesOut += frame.byteLength;
    this.socket.send(frame);
  }

  /** Takes the place of a link that was redirected, whose node handled nothing that it left unanswered. */
  succeed(old: Link): void {
    [this.requests, old.requests] = [old.requests, this.requests];
    this.backlog = old.backlog ?? [];
    this.requests.moveTo((frame) => this.send(frame), isLinks);
    // One that was redirected before its own login has sent nothing, and it is all in the backlog.
    if (!old.backlog) this.requests.resend();
    old.end(CloseCode.Moved, "moved");
  }

  /** Sends what was waiting for the login. */
  loggedIn(): void {
    const backlog = this.backlog ?? [];
    this.backlog = undefined;
    for (const frame of backlog) this.send(frame);
  }

  /** Ends it now, without waiting for a peer that may be gone. */
  end(code: number, reason: string): void {
    if (this.ended) return;
    this.ended = true;
    this.cancelPing?.();
    const { socket } = this;
    socket.onopen = socket.onmessage = socket.onclose = () => undefined;
    socket.close(CloseCode.Goodbye);
    const error = new DisconnectedError(code, reason);
    this.requests.abandon(error);
    this.owner.closed(error);
  }

  private receive(data: string | ArrayBuffer): void {
    this.silentPings = 0;
    // The only text that answers a binary client is the welcome.
    if (typeof data === "string") return;
    this.telemetry.bytesIn += data.byteLength;
    // A hidden page's timers can be slowed to one a minute, while its messages still arrive.
    if (this.clock.now() - this.lastPing > 2 * PING_INTERVAL) this.ping();
    try {
      this.owner.received(unpack(data));
    } catch (error) {
      if (!(error instanceof DecodeError)) throw error;
      // Later frames build on this one, so only a new connection can be trusted.
      this.end(CloseCode.Protocol, error.message);
    }
  }

  private ping(): void {
    if (this.silentPings++ >= SILENT_PINGS) return this.end(CloseCode.Lost, "silent");
    const sent = (this.lastPing = this.clock.now());
    this.cancelPing?.();
    this.cancelPing = this.clock.after(PING_INTERVAL, () => this.ping());
    this.requests.ask(
      Ping,
      { clientTimestampMs: Math.floor(sent) },
      {
        resolve: (pong) =>
          this.telemetry.notePong(sent, this.clock.now(), Number(pong.serverTimestampMs)),
        reject: () => undefined,
      },
    );
  }
}
