/** What the parts of the view share: the layers that they draw on, and lettering. */

import { Text, type Container } from "pixi.js";
import { METRE } from "../art/paint.js";
import type { Point } from "../components.js";

/** From the bottom up. */
export interface Layers {
  floor: Container;
  /** What is drawn on the floor and comes and goes. */
  marks: Container;
  /** Sorted, so that what is nearer the bottom of the screen is in front. */
  standing: Container;
  air: Container;
}

/** Puts a thing at a place in metres, `lift` metres above the floor. */
export function place<T extends Container>(thing: T, { x, y }: Point, lift = 0): T {
  thing.position.set(x * METRE, (y - lift) * METRE);
  return thing;
}

/** Plain text, with its origin under its middle. */
export function label(text: string, fill: string, fontSize = 22): Text {
  const stroke = { color: "#0b0a10", width: 5, join: "round" } as const;
  const style = {
    fill,
    fontSize,
    stroke,
    fontFamily: "Georgia, serif",
    fontWeight: "bold",
  } as const;
  return new Text({ text, style, anchor: { x: 0.5, y: 1 } });
}
