/**
 * The compact stream. Each frame moves every entity by its step, in whole units that wrap at 32
 * bits as the server's do, and then carries records for those that this would get wrong.
 */

import { DecodeError, Reader } from "../codec/bytes.js";
import { Seen, type StateReader } from "./frame.js";

const UNITS_PER_METRE = 4096;

/** The bits of a frame's first byte. */
const FLAG = { reset: 1, tick: 2, ack: 4, nextAck: 8, position: 16 } as const;

/** The bits of the byte that says which fields follow. */
const FIELD = { motion: 1, health: 2, animation: 4, kind: 8, components: 16 } as const;

/** A record's first byte holds one of these above a gap. */
const RECORD = { turn: 0, nudge: 1, change: 2, leave: 3, enter: 4, private: 5 } as const;
const GAP_BITS = 5;

/** The gap that means "this much, plus a varint". */
const LONG_GAP = (1 << GAP_BITS) - 1;

/** An entity with its position and step in units. */
export class Tracked extends Seen {
  atX = 0;
  atY = 0;
  stepX = 0;
  stepY = 0;

  move(x: number, y: number): void {
    this.atX = (this.atX + x) | 0;
    this.atY = (this.atY + y) | 0;
  }
}

export class CompactReader implements StateReader {
  tick = 0;
  ack = 0;
  x = 0;
  y = 0;
  /** The viewer is first. */
  entities: Tracked[] = [];
  rested = false;

  constructor(private readonly tickRate: number) {}

  apply(payload: Uint8Array): void {
    const input = new Reader(payload);
    this.header(input);
    for (const seen of this.entities) seen.move(seen.stepX, seen.stepY);
    this.records(input);
    for (const seen of this.entities) {
      seen.x = seen.atX / UNITS_PER_METRE;
      seen.y = seen.atY / UNITS_PER_METRE;
      seen.velocityX = (seen.stepX * this.tickRate) / UNITS_PER_METRE;
      seen.velocityY = (seen.stepY * this.tickRate) / UNITS_PER_METRE;
    }
  }

  private header(input: Reader): void {
    const flags = input.byte();
    this.rested = !(flags & FLAG.reset);
    if (flags & FLAG.reset) this.entities = [];
    this.tick = flags & FLAG.tick ? input.wide() : this.tick + 1;
    if (flags & FLAG.ack) this.ack = input.narrow();
    else if (flags & FLAG.nextAck) this.ack = (this.ack + 1) >>> 0;
    if (flags & FLAG.position) {
      this.x = input.float();
      this.y = input.float();
    }
  }

  private records(input: Reader): void {
    const { entities } = this;
    const before = entities.length;
    let next = 0;
    let left = false;
    while (input.more) {
      const first = input.byte();
      const kind = first >> GAP_BITS;
      if (kind === RECORD.enter) {
        const seen = new Tracked();
        seen.id = input.view.getUint32(input.advance(4), true);
        readFields(input, seen);
        entities.push(seen);
        continue;
      }
      if (kind === RECORD.private) {
        readComponents(input, entities[0] ?? corrupt());
        continue;
      }
      const gap = first & LONG_GAP;
      next += gap === LONG_GAP ? gap + input.narrow() : gap;
      const seen = next < before ? entities[next++]! : corrupt();
      if (kind === RECORD.turn) {
        const bits = input.byte() | (input.byte() << 8) | (input.byte() << 16);
        const stepX = (bits << 20) >> 20;
        const stepY = (bits << 8) >> 20;
        // The new step is in place of the old one, which this frame has already taken.
        seen.move(stepX - seen.stepX, stepY - seen.stepY);
        seen.stepX = stepX;
        seen.stepY = stepY;
      } else if (kind === RECORD.nudge) {
        seen.move((input.byte() << 24) >> 24, (input.byte() << 24) >> 24);
      } else if (kind === RECORD.change) {
        readFields(input, seen);
      } else if (kind === RECORD.leave) {
        seen.id = 0;
        left = true;
      } else {
        corrupt();
      }
    }
    if (left) this.entities = entities.filter((seen) => seen.id !== 0);
  }
}

function readFields(input: Reader, seen: Tracked): void {
  const fields = input.byte();
  if (fields & FIELD.motion) {
    seen.atX = input.zigzag();
    seen.atY = input.zigzag();
    seen.stepX = input.zigzag();
    seen.stepY = input.zigzag();
  }
  if (fields & FIELD.health) {
    seen.hp = input.narrow();
    seen.maxHp = input.narrow();
  }
  if (fields & FIELD.animation) seen.animation = input.narrow();
  if (fields & FIELD.kind) seen.kind = input.narrow();
  if (fields & FIELD.components) readComponents(input, seen);
}

/** Each is its id plus one and its bytes, where no bytes remove it. A zero ends the list. */
function readComponents(input: Reader, seen: Tracked): void {
  const components = new Map(seen.components);
  for (let id = input.narrow() - 1; id >= 0; id = input.narrow() - 1) {
    const value = input.delimited();
    if (value.length === 0) components.delete(id);
    // A copy, so that one lasting value does not keep its whole frame alive.
    else components.set(id, new Uint8Array(value));
  }
  seen.components = components;
}

function corrupt(): never {
  throw new DecodeError("a compact state frame is corrupt");
}
