/** Icons for skills, items and the belt, as strokes on a grid of 24. */

import { items, type combat } from "@freeexile/client/messages";
import { el } from "../ui/dom.js";
import { elementColour } from "./palette.js";

const GLYPHS = {
  sword: "M20 4l-1 4-9 9-3-3 9-9zM5 12l7 7M8 16l-4 4",
  bow: "M6 3c12 1 14 3 15 15zM4 20L17 7M13 7h4v4",
  burst: "M12 3v18M4 7.5l16 9M20 7.5l-16 9M9 4l3 3 3-3M9 20l3-3 3 3",
  thorns: "M12 21V5M12 16c-5 0-7-3-7-6 4 0 7 2 7 6zM12 12c5 0 7-3 7-6-4 0-7 2-7 6z",
  mountain: "M2 20L9 6l4 8 3-4 6 10z",
  dodge: "M4 6l6 6-6 6M12 6l6 6-6 6",
  swap: "M4 8h15l-4-4M20 16H5l4 4",
  flask: "M9 3h6M10 3v6l-5 9q-1 3 2 3h10q3 0 2-3l-5-9V3M7 15h10",
  portal: "M12 2a7 10 0 100 20 7 10 0 000-20zM12 7a3 5 0 100 10 3 5 0 000-10z",
  coat: "M8 3L3 7l2 5 2-1v10h10V11l2 1 2-5-5-4q-4 4-8 0z",
  charm: "M6 2l6 9 6-9M12 11l5 5-5 6-5-6z",
  lump: "M4 15l3-8 8-2 5 7-3 7-8 1zM7 7l5 6 8-1M12 13l-3 7",
};

export function glyphIcon(glyph: keyof typeof GLYPHS, colour: string): HTMLElement {
  const canvas = el("canvas", { className: "icon", width: 72, height: 72 });
  const [pen, path] = [canvas.getContext("2d")!, new Path2D(GLYPHS[glyph])];
  pen.scale(3, 3);
  Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth: 1.6, lineJoin: "round", lineCap: "round" });
  pen.stroke(path);
  pen.globalAlpha = 0.25;
  pen.fill(path);
  return canvas;
}

export function skillIcon({ weapon, element }: combat.Skill): HTMLElement {
  const spell = (["burst", "thorns", "burst", "burst", "mountain"] as const)[element] ?? "burst";
  return glyphIcon(weapon === "bow" ? "bow" : weapon ? "sword" : spell, elementColour(element));
}

/** Templates carry no picture, so each gets a shape by its use and a hue by its number. */
export function itemIcon({ slot, usable, templateId, number }: items.Template): HTMLElement {
  const colour = `hsl(${number % 360} 55% 72%)`;
  if (usable) return glyphIcon("flask", "#e2524a");
  if (slot === items.Slot.MAIN_WEAPON) return glyphIcon(templateId.endsWith("bow") ? "bow" : "sword", colour);
  return glyphIcon(slot === items.Slot.ARMOUR ? "coat" : slot === items.Slot.CHARM ? "charm" : "lump", colour);
}
