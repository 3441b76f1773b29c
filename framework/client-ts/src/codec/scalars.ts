/** Protobuf's fifteen scalar types. A 64-bit integer is a `bigint`, and an enum an `int32`. */

import { fromUtf8, toUtf8, type Reader, type Writer } from "./bytes.js";

/** How one type of value is laid out. */
export interface Codec<T = unknown> {
  /** Its protobuf wire type. */
  readonly wire: number;
  zero(): T;
  read(reader: Reader): T;
  write(writer: Writer, value: T): void;
}

const [ZERO, ONE, WORD] = [BigInt(0), BigInt(1), BigInt(32)];

function varint<T>(zero: T, read: Codec<T>["read"], write: Codec<T>["write"]): Codec<T> {
  return { wire: 0, zero: () => zero, read, write };
}

/** `from` and `to` convert from and to the 64 bits that travel. */
function long(from: (bits: bigint) => bigint, to = (value: bigint): bigint => value): Codec<bigint> {
  return varint(
    ZERO,
    (reader) => from(BigInt(reader.varint()) | (BigInt(reader.high >>> 0) << WORD)),
    (writer, value) => {
      const bits = BigInt.asUintN(64, to(BigInt(value)));
      writer.varint(Number(BigInt.asUintN(32, bits)), Number(bits >> WORD));
    },
  );
}

function fixed(size: 4 | 8, kind: "Float32" | "Float64" | "Int32" | "Uint32"): Codec<number> {
  return {
    wire: size === 4 ? 5 : 1,
    zero: () => 0,
    read: (reader) => reader.view[`get${kind}`](reader.advance(size), true),
    write: (writer, value) => writer.fixed(size, (view, at) => view[`set${kind}`](at, value, true)),
  };
}

function fixedLong(kind: "BigInt64" | "BigUint64"): Codec<bigint> {
  return {
    wire: 1,
    zero: () => ZERO,
    read: (reader) => reader.view[`get${kind}`](reader.advance(8), true),
    write: (writer, value) =>
      writer.fixed(8, (view, at) => view[`set${kind}`](at, BigInt(value), true)),
  };
}

function delimited<T>(from: (bytes: Uint8Array) => T, to: (value: T) => Uint8Array): Codec<T> {
  return {
    wire: 2,
    zero: () => from(new Uint8Array(0)),
    read: (reader) => from(reader.delimited()),
    write: (writer, value) => writer.delimited(to(value)),
  };
}

export const SCALARS = {
  double: fixed(8, "Float64"),
  float: fixed(4, "Float32"),
  fixed32: fixed(4, "Uint32"),
  sfixed32: fixed(4, "Int32"),
  fixed64: fixedLong("BigUint64"),
  sfixed64: fixedLong("BigInt64"),
  uint32: varint<number>(
    0,
    (reader) => reader.varint(),
    (writer, value) => writer.varint(value),
  ),
  // A negative one is extended to 64 bits.
  int32: varint<number>(
    0,
    (reader) => reader.varint() | 0,
    (writer, value) => writer.varint(value, value >> 31),
  ),
  sint32: varint<number>(
    0,
    (reader) => reader.zigzag(),
    (writer, value) => writer.varint((value << 1) ^ (value >> 31)),
  ),
  bool: varint<boolean>(
    false,
    (reader) => reader.wide() !== 0,
    (writer, value) => writer.varint(value ? 1 : 0),
  ),
  uint64: long((bits) => bits),
  int64: long((bits) => BigInt.asIntN(64, bits)),
  sint64: long(
    (bits) => (bits >> ONE) ^ -(bits & ONE),
    (value) => (value << ONE) ^ (value >> BigInt(63)),
  ),
  string: delimited(fromUtf8, toUtf8),
  bytes: delimited<Uint8Array>(
    (bytes) => new Uint8Array(bytes),
    (bytes) => bytes,
  ),
};

/** The name of a scalar type. */
export type Scalar = keyof typeof SCALARS;
