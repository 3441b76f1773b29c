/** The brush that all the art is made with. Each picture is painted once, when first needed. */

import { Texture } from "pixi.js";

/** Pictures are painted at this many pixels to the metre. */
export const METRE = 64;

/** By element number: metal, wood, water, fire, earth. */
const ELEMENTS = ["#f4ecc8", "#7fe06a", "#62b4ff", "#ff8a3c", "#d9a85c"];

const INK = "#15111a";

export function elementColour(element: number): string {
  return ELEMENTS[element] ?? "#ffffff";
}

/** Paths are SVG path data. */
export class Brush {
  constructor(readonly pen: CanvasRenderingContext2D) {}

  /** Fills a path, shades it from the upper left, and outlines it. */
  solid(data: string, colour: string): void {
    const { pen } = this;
    const shade = pen.createLinearGradient(-24, -90, 30, 10);
    shade.addColorStop(0, "#ffffff30");
    shade.addColorStop(0.5, "#00000000");
    shade.addColorStop(1, "#00000060");
    this.line(data, INK, 4);
    this.flat(data, colour);
    this.flat(data, shade);
  }

  flat(data: string, colour: string | CanvasGradient): void {
    this.pen.fillStyle = colour;
    this.pen.fill(new Path2D(data));
  }

  line(data: string, colour: string, width: number): void {
    Object.assign(this.pen, {
      strokeStyle: colour,
      lineWidth: width,
      lineCap: "round",
      lineJoin: "round",
    });
    this.pen.stroke(new Path2D(data));
  }

  /** An outlined line. */
  limb(data: string, colour: string, width: number): void {
    this.line(data, INK, width + 4);
    this.line(data, colour, width);
  }

  /** `colour` is `#rrggbb`. */
  glow(x: number, y: number, radius: number, colour: string, alpha = "ff"): void {
    const light = this.pen.createRadialGradient(x, y, 0, x, y, radius);
    light.addColorStop(0, colour + alpha);
    light.addColorStop(1, `${colour}00`);
    this.flat(oval(x, y, radius), light);
  }
}

export function oval(x: number, y: number, across: number, down: number = across): string {
  const arc = `a${across} ${down} 0 1 0`;
  return `M${x - across} ${y}${arc} ${across * 2} 0${arc} ${-across * 2} 0z`;
}

/** A picture's width and height, and where its origin is in it. */
export type Frame = [width: number, height: number, x: number, y: number];

export function paint(
  [width, height, x, y]: Frame,
  draw: (brush: Brush) => void,
): HTMLCanvasElement {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  // This keeps it in memory, where thousands of small strokes are quicker than on a GPU.
  const pen = canvas.getContext("2d", { willReadFrequently: true })!;
  pen.translate(x, y);
  draw(new Brush(pen));
  return canvas;
}

const textures = new Map<string, Texture>();

export function texture(key: string, frame: Frame, draw: (brush: Brush) => void): Texture {
  let made = textures.get(key);
  if (!made) {
    const { source } = Texture.from(paint(frame, draw));
    made = new Texture({
      source,
      defaultAnchor: { x: frame[2] / frame[0], y: frame[3] / frame[1] },
    });
    textures.set(key, made);
  }
  return made;
}

/** Numbers from 0 up to 1 that depend only on the seed, so that all players see the same art. */
export function dice(seed: string): () => number {
  let state = [...seed].reduce((hash, it) => Math.imul(hash ^ it.charCodeAt(0), 0x01000193), 7);
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) | 0;
    return (Math.imul(state ^ (state >>> 15), 0x2c1b3c6d) >>> 0) / 2 ** 32;
  };
}

export function pick<T>(list: readonly T[], roll: number): T {
  return list[Math.floor(roll * list.length)]!;
}

/** The server sends no art, so a picture is chosen by the words in a thing's id or name. */
export function byWords<T>(words: string, table: readonly [RegExp, T][]): T | undefined {
  return table.find(([pattern]) => pattern.test(words.toLowerCase()))?.[1];
}
