/** Finds a way round walls. It only picks directions: the server still does the moving. */

import type { Zone } from "@freeexile/client";
import { distance, type Point } from "../components.js";

/** The side of a cell, in metres. */
const CELL = 0.5;

export type Wall = [left: number, top: number, right: number, bottom: number];

export function wallsOf({ walls }: Zone): Wall[] {
  return Array.from(
    { length: walls.length / 4 },
    (_, at) => walls.slice(at * 4, at * 4 + 4) as Wall,
  );
}

export class Paths {
  private readonly walls: Wall[];
  private readonly columns: number;
  private readonly blocked: Uint8Array;

  constructor(private readonly zone: Zone) {
    this.walls = wallsOf(zone);
    this.columns = Math.ceil(zone.width / CELL);
    this.blocked = new Uint8Array(this.columns * Math.ceil(zone.height / CELL));
    const margin = zone.radius + 0.1;
    for (const [left, top, right, bottom] of this.walls) {
      const first = (edge: number): number => Math.max(0, Math.ceil((edge - margin) / CELL - 0.5));
      const last = (edge: number): number => Math.floor((edge + margin) / CELL - 0.5);
      for (let row = first(top); row <= last(bottom); row++) {
        const start = row * this.columns;
        this.blocked.fill(1, start + first(left), start + Math.min(this.columns, last(right) + 1));
      }
    }
  }

  /** The corners of a walk that ends at `to`, or as near to it as can be reached. */
  find(from: Point, to: Point): Point[] {
    const { width, height, radius } = this.zone;
    const inside = (value: number, most: number): number =>
      Math.min(Math.max(value, radius), most - radius);
    const goal = { x: inside(to.x, width), y: inside(to.y, height) };
    if (this.isClear(from, goal)) return [goal];
    const cells = this.flood(from, goal);
    const corners: Point[] = [];
    cells.forEach((cell, at) => {
      const next = cells[at + 1];
      if (!next || !this.isClear(corners.at(-1) ?? from, next)) corners.push(cell);
    });
    return corners;
  }

  /** Whether a square of this half-side can go straight between two points. */
  isClear(from: Point, to: Point, radius: number = this.zone.radius - 0.01): boolean {
    const span = (start: number, end: number, low: number, high: number): [number, number] => {
      const [a, b] = [
        (low - radius - start) / (end - start),
        (high + radius - start) / (end - start),
      ];
      return [Math.min(a, b), Math.max(a, b)];
    };
    return !this.walls.some(([left, top, right, bottom]) => {
      const [x, y] = [span(from.x, to.x, left, right), span(from.y, to.y, top, bottom)];
      return Math.max(0, x[0], y[0]) < Math.min(1, x[1], y[1]);
    });
  }

  private flood(from: Point, to: Point): Point[] {
    const { columns, blocked } = this;
    const start = Math.floor(from.y / CELL) * columns + Math.floor(from.x / CELL);
    const cameFrom = new Int32Array(blocked.length).fill(-1);
    cameFrom[start] = start;
    const queue = [start];
    let [best, least] = [start, Infinity];
    for (const cell of queue) {
      const away = distance(this.middle(cell), to);
      if (away < least) [best, least] = [cell, away];
      if (away < CELL) break;
      for (const next of [cell - 1, cell + 1, cell - columns, cell + columns]) {
        const wraps = Math.abs((next % columns) - (cell % columns)) > 1;
        if (wraps || blocked[next] !== 0 || cameFrom[next] !== -1) continue;
        cameFrom[next] = cell;
        queue.push(next);
      }
    }
    const cells: Point[] = [];
    for (let cell = best; cell !== start; cell = cameFrom[cell]!) cells.push(this.middle(cell));
    return cells.reverse();
  }

  private middle(cell: number): Point {
    return {
      x: ((cell % this.columns) + 0.5) * CELL,
      y: (Math.floor(cell / this.columns) + 0.5) * CELL,
    };
  }
}
