/** The ring of the latest snapshots, and the moment among them at which others are drawn. */

/** How many snapshots are kept. */
export const RING = 30;

/** How far behind the arriving frames other entities are drawn, in ticks. */
export const DELAY_TICKS = 2;

/** How much of each frame's earliness or lateness is believed. The rest is taken for jitter. */
const SMOOTHING = 0.05;

/** A frame this many ticks off its time means that the link has changed, so the clock jumps. */
const RESYNC_TICKS = 10;

/** Each entity keeps its own positions, in the slots that this gives out. */
export class Timeline {
  /** After `seek`, the moment is `alpha` of the way from slot `from` to slot `to`. */
  from = 0;
  to = 0;
  alpha = 0;
  /** The slot of the newest snapshot. */
  head = 0;
  private readonly ticks = new Float64Array(RING);
  private count = 0;
  /** The tick that is arriving, less the client's time in ticks. */
  private offset = 0;
  private moment = -Infinity;

  /** The newest snapshot's tick, if there is one. */
  get newest(): number | undefined {
    return this.count > 0 ? this.ticks[this.head] : undefined;
  }

  clear(): void {
    this.count = 0;
    this.moment = -Infinity;
  }

  /** Notes that `tick` arrived at `now`, which is in ticks too. Call it before `push`. */
  observe(tick: number, now: number): void {
    const error = tick - now - this.offset;
    this.offset += this.count === 0 || Math.abs(error) > RESYNC_TICKS ? error : error * SMOOTHING;
  }

  /** Takes the oldest slot for a new snapshot. */
  push(tick: number): number {
    this.head = (this.head + 1) % RING;
    this.count = Math.min(this.count + 1, RING);
    this.ticks[this.head] = tick;
    return this.head;
  }

  /** Finds the snapshots around the moment to draw. It never goes back, nor past the newest. */
  seek(now: number): void {
    const { ticks } = this;
    const wanted = Math.max(this.moment, now + this.offset - DELAY_TICKS);
    const moment = (this.moment = Math.min(wanted, this.newest ?? -Infinity));
    this.from = this.to = this.head;
    for (let older = 1; older < this.count && ticks[this.from]! > moment; older++) {
      this.to = this.from;
      this.from = (this.from + RING - 1) % RING;
    }
    const [start, end] = [ticks[this.from]!, ticks[this.to]!];
    this.alpha = end > start ? Math.max(0, (moment - start) / (end - start)) : 0;
  }
}
