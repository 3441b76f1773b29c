/** The ground and the walls. */

import { Graphics, Texture, TilingSprite } from "pixi.js";
import { el } from "../ui/dom.js";
import { M, type Climate } from "./palette.js";

const TILE = 16 * M;
const WALL_HEIGHT = 0.9 * M;

/** One tile repeats, so a zone of any size costs the same. */
export function ground(width: number, height: number, climate: Climate): TilingSprite {
  const canvas = el("canvas", { width: TILE, height: TILE });
  const pen = canvas.getContext("2d")!;
  let seed = 7;
  const random = (most: number): number => ((seed = (seed * 16807) % 2147483647) / 2147483647) * most;
  pen.fillStyle = climate.ground;
  pen.fillRect(0, 0, TILE, TILE);
  Object.assign(pen, { fillStyle: climate.patch, strokeStyle: climate.tuft, globalAlpha: 0.45, lineWidth: 1.5 });
  for (let mark = 0; mark < 110; mark++) {
    const [x, y, size, path] = [random(TILE), random(TILE), 8 + random(38), new Path2D()];
    // Each is drawn in the neighbouring tiles' places too, so that no seam shows.
    for (const left of [x - TILE, x, x + TILE]) {
      for (const top of [y - TILE, y, y + TILE]) {
        path.moveTo(left, top);
        if (mark < 50) path.ellipse(left, top, size, size / 2, 0, 0, Math.PI * 2);
        else path.addPath(new Path2D(`M${left} ${top}l-4 -6m4 6v-8m0 8l4 -6`));
      }
    }
    if (mark < 50) pen.fill(path);
    else pen.stroke(path);
  }
  return new TilingSprite({ texture: Texture.from(canvas), width: width * M, height: height * M });
}

export function wall([left, top, right, bottom]: readonly [number, number, number, number], climate: Climate): Graphics {
  const [x, y, width, depth] = [left * M, top * M - WALL_HEIGHT, (right - left) * M, (bottom - top) * M];
  const art = new Graphics({ zIndex: bottom * M });
  art.rect(x + 8, y + WALL_HEIGHT + 8, width, depth).fill({ color: "#000000", alpha: 0.22 });
  art.rect(x, y + depth, width, WALL_HEIGHT).fill(climate.face).rect(x, y, width, depth).fill(climate.wall);
  for (let row = 0; row * M < depth && width * depth < 400 * M * M; row++) {
    const [above, below] = [y + row * M, y + Math.min(depth, (row + 1) * M)];
    art.moveTo(x, below).lineTo(x + width, below);
    for (let joint = (row % 2 ? 1 : 2) * M; joint < width; joint += 2 * M) art.moveTo(x + joint, above).lineTo(x + joint, below);
  }
  art.stroke({ color: climate.face, alpha: 0.5, width: 1.5 });
  return art.rect(x, y, width, depth + WALL_HEIGHT).stroke({ color: "#15110f", width: 2 });
}
