/** What both state streams decode to. */

/** Components' bytes by layout id. A map is replaced when it changes, never edited. */
export type RawComponents = ReadonlyMap<number, Uint8Array>;

export const NO_COMPONENTS: RawComponents = new Map();

/** One entity as a frame has it, in metres and metres a second. */
export class Seen {
  id = 0;
  x = 0;
  y = 0;
  velocityX = 0;
  velocityY = 0;
  hp = 0;
  maxHp = 0;
  animation = 0;
  kind = 0;
  components = NO_COMPONENTS;
}

/** Decodes one connection's frames, in order, and holds what the last one said. */
export interface StateReader {
  readonly tick: number;
  /** The viewer's last applied input. */
  readonly ack: number;
  /** The viewer's exact position. */
  readonly x: number;
  readonly y: number;
  readonly entities: readonly Seen[];
  /** Whether all was at rest in the ticks since the frame before, if any were left out. */
  readonly rested: boolean;
  /** Throws a `DecodeError` for a corrupt frame, after which the reader cannot be trusted. */
  apply(payload: Uint8Array): void;
}
