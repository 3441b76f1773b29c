/** Plugins' components, decoded by the layouts that the server sends. */

import type { ComponentLayout } from "../protocol.js";
import type { RawComponents } from "./frame.js";

/**
 * A component's fields, under their names in the plugin. One of 64 bits is a `bigint`, a `bool` is
 * 0 or 1, and a vector or array is an array.
 */
export type ComponentValue = Record<string, number | bigint | (number | bigint)[]>;

const GETTERS = {
  u8: "getUint8",
  u16: "getUint16",
  u32: "getUint32",
  u64: "getBigUint64",
  i8: "getInt8",
  i16: "getInt16",
  i32: "getInt32",
  i64: "getBigInt64",
  f32: "getFloat32",
  f64: "getFloat64",
} as const;

/** The layouts of one connection. */
export class ComponentCatalogue {
  private byName = new Map<string, ComponentLayout>();
  /** Decoded values by their bytes, which stay the same object while the value does. */
  private decoded = new WeakMap<Uint8Array, ComponentValue | undefined>();

  replace(layouts: readonly ComponentLayout[]): void {
    this.byName = new Map(layouts.map((layout) => [layout.name, layout]));
    this.decoded = new WeakMap();
  }

  read(components: RawComponents, name: string): ComponentValue | undefined {
    const layout = this.byName.get(name);
    const bytes = layout && components.get(layout.id);
    if (!layout || !bytes) return undefined;
    if (!this.decoded.has(bytes)) this.decoded.set(bytes, decode(layout, bytes));
    return this.decoded.get(bytes);
  }
}

export function sameComponents(a: RawComponents, b: RawComponents): boolean {
  if (a === b) return true;
  if (a.size !== b.size) return false;
  for (const [id, bytes] of a) {
    const other = b.get(id);
    if (other?.length !== bytes.length) return false;
    for (let at = 0; at < bytes.length; at++) if (bytes[at] !== other[at]) return false;
  }
  return true;
}

/** Gives nothing for bytes of another size, as there are between new layouts and the next frame. */
function decode(layout: ComponentLayout, bytes: Uint8Array): ComponentValue | undefined {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const value: ComponentValue = {};
  let at = 0;
  for (const { name, scalar, count } of layout.fields) {
    const getter = GETTERS[scalar as keyof typeof GETTERS];
    const size = Number(scalar.slice(1)) / 8;
    if (!getter || at + size * count > bytes.length) return undefined;
    const items = Array.from({ length: count }, (_, item) => view[getter](at + item * size, true));
    value[name] = count === 1 ? items[0]! : items;
    at += size * count;
  }
  return at === bytes.length ? value : undefined;
}
