/** A binary frame: a big-endian opcode, and then a payload. */

import { DecodeError } from "./bytes.js";
import type { Init, RoutedType } from "./message.js";

export interface Packet {
  opcode: number;
  payload: Uint8Array;
}

export function pack<T>(type: RoutedType<T>, value: Init<T>): ArrayBuffer {
  return frame({ opcode: type.opcode, payload: type.encode(value) });
}

export function frame({ opcode, payload }: Packet): ArrayBuffer {
  const bytes = new Uint8Array(2 + payload.length);
  bytes.set([opcode >> 8, opcode & 0xff]);
  bytes.set(payload, 2);
  return bytes.buffer;
}

export function unpack(data: ArrayBuffer): Packet {
  if (data.byteLength < 2) throw new DecodeError("a frame has no opcode");
  return { opcode: new DataView(data).getUint16(0), payload: new Uint8Array(data, 2) };
}
