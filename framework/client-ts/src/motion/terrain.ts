/**
 * The server's movement arithmetic, bit for bit. Every operation is rounded to 32 bits as it is
 * there; `proto/vectors/collision.json` holds both sides to the same answers.
 */

import type { Zone } from "../protocol.js";

export type Vec2 = [x: number, y: number];

const f32 = Math.fround;

/** The least that a wall is grown by, so that nothing slips through the seam between two. */
const SKIN = 1 / 64;

/** The side of a grid cell, and the largest body, in metres. */
const CELL = 64;
const MAX_RADIUS = 8;

interface Wall {
  min: Vec2;
  max: Vec2;
}

/** A zone's bounds, and its walls listed by grid cell. */
export class Terrain {
  private readonly size: Vec2;
  private readonly columns: number;
  private readonly cells = new Map<number, Wall[]>();

  constructor({ width, height, walls }: Pick<Zone, "width" | "height" | "walls">) {
    this.size = [f32(width), f32(height)];
    this.columns = Math.floor(width / CELL) + 1;
    for (let at = 0; at + 4 <= walls.length; at += 4) {
      const corner = (first: number): Vec2 => [f32(walls[first]!), f32(walls[first + 1]!)];
      const wall = { min: corner(at), max: corner(at + 2) };
      const reach = grown(wall, MAX_RADIUS);
      for (const cell of this.cellsBetween(reach.min, reach.max)) {
        const listed = this.cells.get(cell);
        if (listed) listed.push(wall);
        else this.cells.set(cell, [wall]);
      }
    }
  }

  /**
   * Where a square body ends up. It goes along x and then along y, each as far as it can, which
   * is what makes it slide. A body inside a wall may walk out.
   */
  slide(from: Readonly<Vec2>, step: Readonly<Vec2>, radius: number): Vec2 {
    const margin = Math.max(f32(radius), SKIN);
    const start: Vec2 = [f32(from[0]), f32(from[1])];
    return this.along(1, this.along(0, start, f32(step[0]), margin), f32(step[1]), margin);
  }

  private along(axis: 0 | 1, at: Vec2, step: number, margin: number): Vec2 {
    const across = axis === 0 ? 1 : 0;
    const end: Vec2 = [at[0], at[1]];
    end[axis] = Math.min(Math.max(f32(at[axis] + step), 0), this.size[axis]);
    for (const cell of this.cellsBetween(at, end)) {
      for (const wall of this.cells.get(cell) ?? []) {
        // One who overlaps a wall is still kept out of the wall itself.
        let box = grown(wall, margin);
        if (holds(box, at)) box = grown(wall, SKIN);
        if (holds(box, at) || !spans(box, at, across)) continue;
        end[axis] =
          at[axis] <= box.min[axis]
            ? Math.min(end[axis], box.min[axis])
            : Math.max(end[axis], box.max[axis]);
      }
    }
    return end;
  }

  private cellsBetween(a: Vec2, b: Vec2): number[] {
    const range = (axis: 0 | 1): Vec2 => {
      const index = (metres: number): number =>
        Math.floor(Math.min(Math.max(metres, 0), this.size[axis]) / CELL);
      return [index(Math.min(a[axis], b[axis])), index(Math.max(a[axis], b[axis]))];
    };
    const [[left, right], [top, bottom]] = [range(0), range(1)];
    const cells: number[] = [];
    for (let row = top; row <= bottom; row++) {
      for (let column = left; column <= right; column++) cells.push(row * this.columns + column);
    }
    return cells;
  }
}

/** A direction as the server takes it: one longer than 1 is cut to that. */
export function shortened(direction: Readonly<Vec2>): Vec2 {
  let [x, y] = [f32(direction[0]), f32(direction[1])];
  const squared = (): number => f32(f32(x * x) + f32(y * y));
  if (squared() <= 1) return [x, y];
  const largest = Math.max(Math.abs(x), Math.abs(y));
  [x, y] = [f32(x / largest), f32(y / largest)];
  const scale = f32(1 / f32(Math.sqrt(squared())));
  return [f32(x * scale), f32(y * scale)];
}

/** How far one input moves a player, walls aside. */
export function stepOf(direction: Readonly<Vec2>, speed: number, tickRate: number): Vec2 {
  const [x, y] = shortened(direction);
  const dt = f32(1 / tickRate);
  return [f32(f32(x * f32(speed)) * dt), f32(f32(y * f32(speed)) * dt)];
}

function grown({ min, max }: Wall, by: number): Wall {
  return { min: [f32(min[0] - by), f32(min[1] - by)], max: [f32(max[0] + by), f32(max[1] + by)] };
}

function spans({ min, max }: Wall, point: Vec2, axis: 0 | 1): boolean {
  return min[axis] < point[axis] && point[axis] < max[axis];
}

function holds(box: Wall, point: Vec2): boolean {
  return spans(box, point, 0) && spans(box, point, 1);
}
