/** Protobuf messages, encoded and decoded from the field tables that `freeexile codegen` writes. */

import { DecodeError, Reader, Writer } from "./bytes.js";
import { SCALARS, type Codec, type Scalar } from "./scalars.js";

/** One row of a message's table. */
export interface Field {
  readonly no: number;
  readonly name: string;
  /** For a map, the type of its values. */
  readonly type: Scalar | MessageType<unknown>;
  readonly rule?: "optional" | "repeated" | "packed";
  /** The type of a map's keys. */
  readonly key?: Scalar;
  /** The property that holds it, as `{ $case, value }`. */
  readonly oneof?: string;
  /** The values of an `error_` enum, by name. */
  readonly codes?: Readonly<Record<string, number>>;
}

/** A message to encode. Any field may be left out, and a `number` will do for a `bigint`. */
export type Init<T> = T extends bigint
  ? bigint | number
  : T extends string | number | boolean | Uint8Array | undefined
    ? T
    : T extends readonly (infer Item)[]
      ? readonly Init<Item>[]
      : T extends ReadonlyMap<infer Key, infer Value>
        ? ReadonlyMap<Key, Init<Value>>
        : T extends { $case: infer Case; value: infer Value }
          ? { $case: Case; value: Init<Value> }
          : { [Name in keyof T]?: Init<T[Name]> };

/** A type of message. */
export interface MessageType<T> {
  /** Its full protobuf name. */
  readonly name: string;
  readonly fields: readonly Field[];
  encode(value: Init<T>): Uint8Array;
  /** Fields that were not sent are zero or empty, or absent where the schema allows that. */
  decode(bytes: Uint8Array): T;
}

/** A type of message that can travel. */
export interface RoutedType<T> extends MessageType<T> {
  readonly opcode: number;
}

/** A type of message that is answered by an `R`. */
export interface RequestType<T, R> extends RoutedType<T> {
  readonly reply: () => RoutedType<R>;
}

/** Types of message by opcode. */
export type Registry = ReadonlyMap<number, RoutedType<unknown>>;

type Fields = () => readonly Field[];
type Bag = Record<string, unknown>;
interface Choice {
  $case: string;
  value: unknown;
}

/** As deep as the server's decoder goes. It keeps a recursive type from using up the stack. */
const MAX_DEPTH = 100;

export function message<T>(name: string, list: Fields): MessageType<T> {
  let fields: readonly Field[] | undefined;
  const type: MessageType<T> = {
    name,
    get fields() {
      return (fields ??= list());
    },
    encode(value) {
      const writer = new Writer();
      writeFields(writer, type.fields, value as Bag);
      return writer.finish();
    },
    decode: (bytes) => readFields(new Reader(bytes), type.fields, blank(type.fields), 0) as T,
  };
  return type;
}

export function routed<T>(name: string, opcode: number, list: Fields): RoutedType<T> {
  return Object.assign(message<T>(name, list), { opcode });
}

export function request<T, R>(
  name: string,
  opcode: number,
  reply: () => RoutedType<R>,
  list: Fields,
): RequestType<T, R> {
  return Object.assign(routed<T>(name, opcode, list), { reply });
}

export function registry(types: readonly RoutedType<unknown>[]): Registry {
  return new Map(types.map((type) => [type.opcode, type]));
}

function writeFields(writer: Writer, fields: readonly Field[], bag: Bag): void {
  for (const field of fields) {
    const { no, type, key } = field;
    const value = bag[field.oneof ?? field.name];
    if (value === undefined || value === null) continue;
    if (field.oneof) {
      const choice = value as Choice;
      if (choice.$case === field.name) writeValue(writer, no, type, choice.value);
    } else if (key) {
      (value as Map<unknown, unknown>).forEach((item, itemKey) => {
        writer.varint(no * 8 + 2);
        writer.nested((entry) => {
          writeValue(entry, 1, key, itemKey);
          writeValue(entry, 2, type, item);
        });
      });
    } else if (field.rule === "packed") {
      const [codec, items]: [Codec, unknown[]] = [SCALARS[type as Scalar], value as unknown[]];
      if (items.length === 0) continue;
      writer.varint(no * 8 + 2);
      writer.nested((packed) => items.forEach((item) => codec.write(packed, item)));
    } else if (field.rule === "repeated") {
      for (const item of value as unknown[]) writeValue(writer, no, type, item);
    } else if (field.rule || !isZero(value)) {
      writeValue(writer, no, type, value);
    }
  }
}

function writeValue(writer: Writer, no: number, type: Field["type"], value: unknown): void {
  writer.varint(no * 8 + wireOf(type));
  if (typeof type === "string") (SCALARS[type] as Codec).write(writer, value);
  else writer.nested((inner) => writeFields(inner, type.fields, value as Bag));
}

function isZero(value: unknown): boolean {
  return value instanceof Uint8Array ? value.length === 0 : !value && !Number.isNaN(value);
}

function readFields(reader: Reader, fields: readonly Field[], bag: Bag, depth: number): Bag {
  if (depth > MAX_DEPTH) throw new DecodeError("a message is nested too deeply");
  while (reader.more) {
    const tag = reader.narrow();
    const field = fields.find(({ no }) => no === tag >>> 3);
    if (field) readField(reader, field, tag & 7, bag, depth);
    else reader.skip(tag);
  }
  return bag;
}

function readField(reader: Reader, field: Field, wire: number, bag: Bag, depth: number): void {
  const { name, type, key, oneof } = field;
  const list = isList(field) ? (bag[name] as unknown[]) : undefined;
  // A list of numbers may come packed or not, whatever the schema says.
  if (list && wire === 2 && wireOf(type) !== 2) {
    const outer = reader.enter();
    while (reader.more) list.push(readValue(reader, type, undefined, depth));
    reader.end = outer;
  } else if (wire !== (key ? 2 : wireOf(type))) {
    throw new DecodeError(`${name} has the wrong wire type`);
  } else if (list) {
    list.push(readValue(reader, type, undefined, depth));
  } else if (key) {
    const fields = [
      { no: 1, name: "key", type: key },
      { no: 2, name: "value", type },
    ];
    const entry = readNested(reader, fields, { key: zeroOf(key), value: zeroOf(type) }, depth);
    (bag[name] as Map<unknown, unknown>).set(entry.key, entry.value);
  } else if (oneof) {
    const old = bag[oneof] as Choice | undefined;
    const value = readValue(reader, type, old?.$case === name ? old.value : undefined, depth);
    bag[oneof] = { $case: name, value };
  } else {
    bag[name] = readValue(reader, type, bag[name], depth);
  }
}

/** A message that comes twice is merged into the `old` one. */
function readValue(reader: Reader, type: Field["type"], old: unknown, depth: number): unknown {
  if (typeof type === "string") return SCALARS[type].read(reader);
  return readNested(reader, type.fields, (old ?? blank(type.fields)) as Bag, depth);
}

function readNested(reader: Reader, fields: readonly Field[], bag: Bag, depth: number): Bag {
  const outer = reader.enter();
  readFields(reader, fields, bag, depth + 1);
  reader.end = outer;
  return bag;
}

function blank(fields: readonly Field[]): Bag {
  const bag: Bag = {};
  for (const field of fields) {
    if (field.key) bag[field.name] = new Map();
    else if (isList(field)) bag[field.name] = [];
    else if (!field.rule && !field.oneof) bag[field.name] = zeroOf(field.type);
  }
  return bag;
}

function zeroOf(type: Field["type"]): unknown {
  return typeof type === "string" ? SCALARS[type].zero() : blank(type.fields);
}

function wireOf(type: Field["type"]): number {
  return typeof type === "string" ? SCALARS[type].wire : 2;
}

function isList({ rule }: Field): boolean {
  return rule === "repeated" || rule === "packed";
}
