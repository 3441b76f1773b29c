/** What stands in the world. Each faces right, with its feet at the origin. */

import { Graphics } from "pixi.js";
import { elementColour } from "./palette.js";

const INK = { color: "#15110f", width: 1.5, join: "round" } as const;

export function person(robe: string, hat: string, armed: boolean): Graphics {
  const art = shadow(13);
  art.poly([-8, -31, 8, -31, 12, -2, -12, -2]).fill(robe).stroke(INK);
  art.rect(-9, -19, 18, 4).fill("#2a2018");
  art.circle(0, -37, 7).fill("#e8bf98").stroke(INK).circle(3, -36, 1.2).fill(INK.color);
  art.poly([-16, -39, 0, -51, 16, -39]).fill(hat).stroke(INK);
  if (armed) art.poly([11, -18, 25, -39, 27, -35, 14, -16]).fill("#e4e8ee").stroke(INK);
  return art.circle(11, -17, 3).fill("#e8bf98").stroke(INK);
}

/** The campaign's breeds. Any other is drawn as a spirit. */
export function monster(id: string): Graphics {
  if (id.endsWith("jackal")) return hound();
  if (id.endsWith("toad")) return toad();
  if (id.endsWith("bandit")) return person("#6e2f2a", "#2c2422", true);
  if (id.endsWith("guard")) return person("#5b5f68", "#8a4a2c", true);
  if (id.endsWith("warden")) return person("#8f2d14", "#f0902c", true);
  return spirit(id.endsWith("imp") ? "#ff7a33" : "#a9dcff");
}

export function loot(gold: boolean): Graphics {
  const art = new Graphics().ellipse(0, -2, 13, 7).fill({ color: gold ? "#ffd76a" : "#bfe6ff", alpha: 0.25 });
  if (!gold) return art.poly([0, -18, 7, -9, 0, 0, -7, -9]).fill("#bfe6ff").stroke(INK);
  for (const [x, y] of [[-4, -3], [4, -3], [0, -7]] as const) art.ellipse(x, y, 5, 3).fill("#ffd04a").stroke(INK);
  return art;
}

export function missile(element: number): Graphics {
  const color = elementColour(element);
  return new Graphics().circle(0, -20, 9).fill({ color, alpha: 0.3 }).circle(0, -20, 4).fill(color);
}

export function gate(color: string): Graphics {
  const art = new Graphics().ellipse(0, 0, 34, 12).fill({ color, alpha: 0.2 });
  for (const size of [1, 0.75, 0.45]) art.ellipse(0, -36, 22 * size, 36 * size).fill({ color, alpha: 0.35 });
  return art.ellipse(0, -36, 22, 36).stroke({ color: "#f4ecff", width: 2.5 });
}

export function obelisk(lit: boolean): Graphics {
  const art = new Graphics().ellipse(0, 0, 36, 18).fill("#6f6c63").stroke(INK).ellipse(0, -2, 26, 12).fill("#85817a");
  art.poly([-8, -2, -6, -42, 0, -52, 6, -42, 8, -2]).fill("#9aa3a6").stroke(INK);
  return art.poly([0, -38, 4, -27, 0, -16, -4, -27]).fill(lit ? "#6ff0e0" : "#3f4f4d");
}

function hound(): Graphics {
  const art = shadow(17);
  for (const x of [-13, -8, 6, 11]) art.rect(x, -12, 3, 12).fill("#5d3c1e");
  art.poly([-14, -19, -27, -13, -14, -13]).fill("#4a2f18").ellipse(0, -16, 16, 7).fill("#85542a").stroke(INK);
  art.poly([9, -21, 12, -34, 17, -26, 29, -20, 16, -14]).fill("#99642f").stroke(INK);
  return art.circle(18, -22, 1.5).fill("#ffe45c");
}

function toad(): Graphics {
  const art = shadow(20).ellipse(0, -13, 19, 14).fill("#6c8f3c").stroke(INK).ellipse(6, -8, 11, 7).fill("#cbd08a");
  for (const x of [2, 13]) art.circle(x, -26, 5).fill("#e9e36a").stroke(INK).circle(x + 1, -26, 2).fill(INK.color);
  return art.ellipse(-13, -5, 8, 5).fill("#56752f").stroke(INK);
}

function spirit(colour: string): Graphics {
  const art = shadow(11).moveTo(-12, -6).bezierCurveTo(-18, -52, 18, -52, 12, -6);
  art.lineTo(6, -12).lineTo(0, -5).lineTo(-6, -12).closePath().fill(colour).stroke(INK);
  return art.circle(-1, -29, 2).circle(6, -29, 2).fill(INK.color);
}

function shadow(width: number): Graphics {
  return new Graphics().ellipse(0, 0, width, 5).fill({ color: "#000000", alpha: 0.3 });
}
