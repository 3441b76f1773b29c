/** The full stream: `WorldStateSync`, decoded by hand because it is most of a client's work. */

import { Reader } from "../codec/bytes.js";
import { Seen, type StateReader } from "./frame.js";

export class FullReader implements StateReader {
  tick = 0;
  ack = 0;
  x = 0;
  y = 0;
  entities: Seen[] = [];
  readonly rested = false;

  constructor(private readonly viewer: number) {}

  // Each case is a protobuf tag: the field's number times 8, plus its wire type.
  apply(payload: Uint8Array): void {
    const input = new Reader(payload);
    this.tick = 0;
    this.entities = [];
    while (input.more) {
      const tag = input.varint();
      if (tag === 1 * 8) this.tick = input.wide();
      else if (tag === 2 * 8 + 2) this.entities.push(this.entity(input));
      else input.skip(tag);
    }
  }

  private entity(input: Reader): Seen {
    const seen = new Seen();
    const outer = input.enter();
    let components: Map<number, Uint8Array> | undefined;
    let ack = 0;
    while (input.more) {
      const tag = input.varint();
      if (tag === 1 * 8) seen.id = input.varint();
      else if (tag === 2 * 8 + 5) seen.x = input.float();
      else if (tag === 3 * 8 + 5) seen.y = input.float();
      else if (tag === 4 * 8 + 5) seen.velocityX = input.float();
      else if (tag === 5 * 8 + 5) seen.velocityY = input.float();
      else if (tag === 6 * 8) seen.hp = input.varint();
      else if (tag === 7 * 8) seen.maxHp = input.varint();
      else if (tag === 8 * 8) seen.animation = input.varint();
      else if (tag === 9 * 8) ack = input.varint();
      else if (tag === 10 * 8) seen.kind = input.varint();
      else if (tag === 11 * 8 + 2) readComponent(input, (components ??= new Map()));
      else input.skip(tag);
    }
    input.end = outer;
    if (components) seen.components = components;
    if (seen.id === this.viewer) {
      this.ack = ack;
      this.x = seen.x;
      this.y = seen.y;
    }
    return seen;
  }
}

function readComponent(input: Reader, into: Map<number, Uint8Array>): void {
  const outer = input.enter();
  let id = 0;
  let value: Uint8Array | undefined;
  while (input.more) {
    const tag = input.varint();
    if (tag === 1 * 8) id = input.varint();
    else if (tag === 2 * 8 + 2) value = input.delimited();
    else input.skip(tag);
  }
  input.end = outer;
  if (value?.length) into.set(id, value);
}
