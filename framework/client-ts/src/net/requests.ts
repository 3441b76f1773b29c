/**
 * Matches replies to requests. The wire has no request ids: replies to one opcode come in the
 * order of its requests, and that is all that holds.
 */

import type { Init, RequestType, RoutedType } from "../codec/message.js";
import { pack, type Packet } from "../codec/packet.js";
import { Refusal } from "../protocol.js";
import { RefusedError, TimeoutError, type DisconnectedError, type RequestError } from "./errors.js";
import type { Clock } from "./platform.js";

/** Where a request's outcome goes. Only one of the two is called, once. */
export interface Outcome<R> {
  resolve(reply: R): void;
  reject(error: RequestError): void;
}

interface Waiting {
  opcode: number;
  reply: RoutedType<unknown>;
  frame: ArrayBuffer;
  unsent: boolean;
  /** It has none after a timeout, but keeps its place so that a late reply is not the next one's. */
  outcome?: Outcome<unknown>;
  cancelTimer?: () => void;
}

/** One connection's unanswered requests. */
export class Requests {
  private waiting: Waiting[] = [];

  constructor(
    private readonly clock: Clock,
    private transmit: (frame: ArrayBuffer) => void,
  ) {}

  ask<T, R>(type: RequestType<T, R>, value: Init<T>, outcome: Outcome<R>, timeout?: number): void {
    const { opcode } = type;
    const entry: Waiting = { opcode, reply: type.reply(), frame: pack(type, value), unsent: true, outcome };
    if (timeout !== undefined && timeout !== Infinity) {
      entry.cancelTimer = this.clock.after(timeout, () => {
        entry.outcome = undefined;
        if (entry.unsent) this.remove(entry);
        outcome.reject(new TimeoutError(opcode));
      });
    }
    this.waiting.push(entry);
    this.flush();
  }

  /** Settles the request that a packet answers. Gives a refusal that belongs to no request. */
  receive({ opcode, payload }: Packet): RefusedError | undefined {
    if (opcode === Refusal.opcode) {
      const refusal = Refusal.decode(payload);
      const error = new RefusedError(refusal.code, refusal.message, refusal.opcode);
      const entry = this.waiting.find((it) => it.opcode === refusal.opcode && !it.unsent);
      if (!entry) return error;
      this.remove(entry)?.reject(error);
      return undefined;
    }
    const entry = this.waiting.find((it) => it.reply.opcode === opcode);
    if (entry) {
      const reply = entry.reply.decode(payload);
      const [error, outcome] = [refusalIn(entry, reply), this.remove(entry)];
      if (error) outcome?.reject(error);
      else outcome?.resolve(reply);
    }
    return undefined;
  }

  /** Goes over to another link, and forgets those that were about the old link itself. */
  moveTo(transmit: (frame: ArrayBuffer) => void, isLinks: (opcode: number) => boolean): void {
    this.transmit = transmit;
    this.waiting = this.waiting.filter((it) => !isLinks(it.opcode));
  }

  /** Sends them all again, but for those that have timed out. */
  resend(): void {
    this.waiting = this.waiting.filter((it) => it.outcome);
    for (const entry of this.waiting) entry.unsent = true;
    this.flush();
  }

  /** Fails them all. Nothing is sent again, since it may already have taken effect. */
  abandon(error: DisconnectedError): void {
    for (const entry of this.waiting.splice(0)) {
      entry.cancelTimer?.();
      entry.outcome?.reject(error);
    }
  }

  private remove(entry: Waiting): Outcome<unknown> | undefined {
    this.waiting = this.waiting.filter((other) => other !== entry);
    entry.cancelTimer?.();
    this.flush();
    return entry.outcome;
  }

  /** Two opcodes that share a reply take turns, or their replies could not be told apart. */
  private flush(): void {
    const turn = new Map<number, number>();
    for (const entry of this.waiting) {
      const free = (turn.get(entry.reply.opcode) ?? entry.opcode) === entry.opcode;
      turn.set(entry.reply.opcode, free ? entry.opcode : -1);
      if (free && entry.unsent) {
        entry.unsent = false;
        this.transmit(entry.frame);
      }
    }
  }
}

/** A reply carries a refusal in `error_code`, `error_message` or an enum named `error_…`. */
function refusalIn({ opcode, reply: type }: Waiting, reply: unknown): RefusedError | undefined {
  const fields = reply as Record<string, unknown>;
  const text = (value: unknown): string => (typeof value === "string" ? value : "");
  let code = text(fields.errorCode);
  for (const { name, codes } of type.fields) {
    if (!code && codes && fields[name]) {
      code = text(Object.keys(codes).find((word) => codes[word] === fields[name])).toLowerCase();
    }
  }
  const message = text(fields.errorMessage);
  return code || message ? new RefusedError(code || "refused", message, opcode, reply) : undefined;
}
