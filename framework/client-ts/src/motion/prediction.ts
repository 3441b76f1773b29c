/**
 * The player's own position, ahead of the server.
 *
 * A tick's input is the mean of the directions held during it. The player can so be drawn partway
 * through a tick, and start or stop in the very frame of the key, and still be where the server
 * will put them. The simulated position is always the server's with the unacknowledged inputs on
 * top; a correction only changes how fast the drawn one follows.
 */

import type { Zone } from "../protocol.js";
import { stepOf, Terrain, type Vec2 } from "./terrain.js";

/** An error under this many metres is left alone. */
export const TOLERANCE = 0.05;

/** An error over this many metres is corrected at once. */
export const SNAP = 2;

/** The part of any other error that is corrected in each tick. */
export const DAMPING = 0.25;

/** The most ticks that one late frame makes up for. The server queues only 8 inputs. */
const MAX_CATCH_UP = 4;

/** How many seconds the player may run ahead of a server that does not answer. */
const MAX_LEAD = 1;

/** How often the server has disagreed with the prediction. Its teleports count too. */
export interface Corrections {
  /** By 0.05 m to 2 m. */
  soft: number;
  /** By more than 2 m. */
  hard: number;
  /** The latest and the largest disagreement, in metres. */
  last: number;
  largest: number;
}

/** What the server says about the player. */
export interface Authority {
  x: number;
  y: number;
  ack: number;
  /** Metres a second. */
  speed: number;
}

export class Prediction {
  readonly corrections: Corrections = { soft: 0, hard: 0, last: 0, largest: 0 };
  private ground?: { terrain: Terrain; radius: number; tickRate: number };
  /** As of the last whole tick. It is unknown until a zone's first frame. */
  private simulated?: Vec2;
  private speed = 0;
  private held: Vec2 = [0, 0];
  /** How much of this tick has passed, and the directions held in that part, weighted by time. */
  private phase = 0;
  private partial: Vec2 = [0, 0];
  /** The drawn position less the simulated one. */
  private offset: Vec2 = [0, 0];
  private sequence = 0;
  /** Unacknowledged inputs, apart from those that stand still. */
  private pending: { sequence: number; direction: Vec2 }[] = [];

  constructor(private readonly send: (direction: Vec2, sequence: number) => void) {}

  /** Where to draw the player, once that is known. */
  get position(): Vec2 | undefined {
    if (!this.simulated) return undefined;
    const [x, y] = this.moved(this.simulated, this.partial);
    return [x + this.offset[0], y + this.offset[1]];
  }

  /** How many moving inputs the server has yet to acknowledge. */
  get unacknowledged(): number {
    return this.pending.length;
  }

  /** Starts in a zone. Its first frame places the player, and is no correction. */
  enter(zone: Zone, tickRate: number): void {
    this.ground = { terrain: new Terrain(zone), radius: zone.radius, tickRate };
    this.simulated = undefined;
    this.offset = [0, 0];
  }

  /** Forgets the inputs of a connection that has gone. */
  reset(): void {
    this.simulated = undefined;
    this.pending = [];
    this.partial = [0, 0];
  }

  steer(x: number, y: number): void {
    const length = Math.max(1, Math.hypot(x, y));
    this.held = Number.isFinite(length) ? [x / length, y / length] : [0, 0];
  }

  /** Lets time pass, counted in ticks, with the held direction. */
  advance(ticks: number): void {
    if (!this.simulated || !this.ground) return;
    const lead = this.ground.tickRate * MAX_LEAD;
    for (let left = Math.min(ticks, MAX_CATCH_UP); left > 0; ) {
      const part = Math.min(left, 1 - this.phase);
      if (this.pending.length < lead) {
        this.partial[0] += this.held[0] * part;
        this.partial[1] += this.held[1] * part;
      }
      this.damp(part);
      left -= part;
      this.phase += part;
      // Parts that should add up to 1 can fall short of it by a rounding error.
      if (this.phase > 1 - 1e-9) this.finishTick();
    }
  }

  /** Replays the unacknowledged inputs on top of what the server says. */
  reconcile({ x, y, ack, speed }: Authority): void {
    const before = this.simulated;
    this.speed = speed;
    // The difference is taken in 32 bits, since sequence numbers wrap.
    this.pending = this.pending.filter(({ sequence }) => ((sequence - ack) | 0) > 0);
    const after = this.pending.reduce<Vec2>((at, it) => this.moved(at, it.direction), [x, y]);
    this.simulated = after;
    if (!before) return;

    const error: Vec2 = [before[0] - after[0], before[1] - after[1]];
    const { corrections } = this;
    corrections.last = Math.hypot(...error);
    corrections.largest = Math.max(corrections.largest, corrections.last);
    this.offset = [this.offset[0] + error[0], this.offset[1] + error[1]];
    if (Math.hypot(...this.offset) > SNAP) {
      this.offset = [0, 0];
      corrections.hard++;
    } else if (corrections.last >= TOLERANCE) {
      corrections.soft++;
    }
  }

  private finishTick(): void {
    const direction: Vec2 = [Math.fround(this.partial[0]), Math.fround(this.partial[1])];
    const moving = direction[0] !== 0 || direction[1] !== 0;
    this.phase = 0;
    this.partial = [0, 0];
    // Zeros go on until all is acknowledged, so an input that the server dropped is not replayed
    // for ever. After that, standing still costs no bytes.
    if (!moving && this.pending.length === 0) return;
    const sequence = (this.sequence = (this.sequence + 1) >>> 0);
    if (moving && this.simulated) {
      this.pending.push({ sequence, direction });
      this.simulated = this.moved(this.simulated, direction);
    }
    this.send(direction, sequence);
  }

  private damp(ticks: number): void {
    if (Math.hypot(...this.offset) < TOLERANCE) return;
    const kept = (1 - DAMPING) ** ticks;
    this.offset = [this.offset[0] * kept, this.offset[1] * kept];
  }

  private moved(from: Vec2, direction: Vec2): Vec2 {
    if (!this.ground) return from;
    const { terrain, radius, tickRate } = this.ground;
    return terrain.slide(from, stepOf(direction, this.speed, tickRate), radius);
  }
}
