/** Varints, little-endian numbers and UTF-8: what protobuf and the compact stream are made of. */

/** Bytes that do not follow their format. */
export class DecodeError extends Error {
  override readonly name = "DecodeError";
}

/** A cursor over bytes. Reading past `end` throws a {@link DecodeError}. */
export class Reader {
  at = 0;
  end: number;
  /** The upper 32 bits of the last varint. */
  high = 0;
  readonly view: DataView;

  constructor(readonly bytes: Uint8Array) {
    this.end = bytes.length;
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  get more(): boolean {
    return this.at < this.end;
  }

  /** Passes `count` bytes, and gives where they start. */
  advance(count: number): number {
    const start = this.at;
    if (count > this.end - start) throw new DecodeError("the bytes end too soon");
    this.at = start + count;
    return start;
  }

  byte(): number {
    return this.bytes[this.advance(1)]!;
  }

  /** The lower 32 bits of a varint, unsigned. */
  varint(): number {
    let low = 0;
    this.high = 0;
    for (let shift = 0; shift < 70; shift += 7) {
      const byte = this.byte();
      const bits = byte & 0x7f;
      if (shift < 32) low |= bits << shift;
      if (shift >= 28) this.high |= shift === 28 ? bits >> 4 : bits << (shift - 32);
      if (byte < 0x80) return low >>> 0;
    }
    throw new DecodeError("a varint is too long");
  }

  /** A varint that is exact up to 2^53. */
  wide(): number {
    return this.varint() + (this.high >>> 0) * 2 ** 32;
  }

  /** A varint that must fit in 32 bits. */
  narrow(): number {
    const value = this.varint();
    if (this.high !== 0) throw new DecodeError("a number is too large");
    return value;
  }

  zigzag(): number {
    const value = this.varint();
    return (value >>> 1) ^ -(value & 1);
  }

  float(): number {
    return this.view.getFloat32(this.advance(4), true);
  }

  /** A length and that many bytes, which are not copied. */
  delimited(): Uint8Array {
    const start = this.advance(this.narrow());
    return this.bytes.subarray(start, this.at);
  }

  /** Reads a length and stops there. Gives the `end` to put back afterwards. */
  enter(): number {
    const outer = this.end;
    const start = this.advance(this.narrow());
    this.end = this.at;
    this.at = start;
    return outer;
  }

  /** Passes the value of a protobuf field with this tag. */
  skip(tag: number): void {
    const wire = tag & 7;
    if (wire === 0) this.varint();
    else if (wire === 1) this.advance(8);
    else if (wire === 2) this.advance(this.narrow());
    else if (wire === 5) this.advance(4);
    else throw new DecodeError(`wire type ${wire} is not proto3`);
  }
}

/** Bytes that grow at the end. */
export class Writer {
  private bytes = new Uint8Array(64);
  private view = new DataView(this.bytes.buffer);
  private length = 0;

  varint(low: number, high = 0): void {
    this.reserve(10);
    low >>>= 0;
    high >>>= 0;
    while (high !== 0 || low > 0x7f) {
      this.bytes[this.length++] = (low & 0x7f) | 0x80;
      low = ((low >>> 7) | (high << 25)) >>> 0;
      high >>>= 7;
    }
    this.bytes[this.length++] = low;
  }

  fixed(size: number, write: (view: DataView, at: number) => void): void {
    this.reserve(size);
    write(this.view, this.length);
    this.length += size;
  }

  delimited(bytes: Uint8Array): void {
    this.varint(bytes.length);
    this.reserve(bytes.length);
    this.bytes.set(bytes, this.length);
    this.length += bytes.length;
  }

  /** Writes a length, and then whatever `write` does. */
  nested(write: (inner: Writer) => void): void {
    const inner = new Writer();
    write(inner);
    this.delimited(inner.finish());
  }

  finish(): Uint8Array {
    return this.bytes.subarray(0, this.length);
  }

  private reserve(count: number): void {
    if (this.length + count <= this.bytes.length) return;
    const larger = new Uint8Array((this.length + count) * 2);
    larger.set(this.bytes);
    this.bytes = larger;
    this.view = new DataView(larger.buffer);
  }
}

// Native game runtimes may lack TextEncoder and TextDecoder, but the URI functions are part of the
// language and are UTF-8 too.

/** A lone surrogate, which UTF-8 cannot hold, becomes U+FFFD. */
export function toUtf8(text: string): Uint8Array {
  const escaped = encodeURIComponent(text.replace(/[\ud800-\udfff]/gu, "\ufffd"));
  const bytes: number[] = [];
  for (let at = 0; at < escaped.length; at++) {
    if (escaped[at] !== "%") bytes.push(escaped.charCodeAt(at));
    else bytes.push(parseInt(escaped.slice(at + 1, (at += 2) + 1), 16));
  }
  return Uint8Array.from(bytes);
}

export function fromUtf8(bytes: Uint8Array): string {
  let escaped = "";
  for (const byte of bytes) escaped += (byte < 16 ? "%0" : "%") + byte.toString(16);
  try {
    return decodeURIComponent(escaped);
  } catch {
    throw new DecodeError("a string is not UTF-8");
  }
}
