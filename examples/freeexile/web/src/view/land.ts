/** Draws what stays put in a zone: its floor, walls, portals and waypoints, and its weather. */

import type { Zone } from "@freeexile/client";
import { Container, Graphics, Sprite, TilingSprite } from "pixi.js";
import { dice, METRE } from "../art/paint.js";
import { floor, gate, light, litter, LITTER, themeOf, wall, waypoint } from "../art/scenery.js";
import type { Theme } from "../art/scenery.js";
import type { Point } from "../components.js";
import { wallsOf, type Wall } from "../control/path.js";
import type { Game } from "../game.js";
import { label, place, type Layers } from "./layers.js";

/** How tall a wall looks, in metres. */
const WALL = 0.9;

/** Square metres of floor for each piece of litter, and the most pieces in a zone. */
const SPARSENESS = 12;
const MOST_LITTER = 1500;

/** Motes fill a square this many metres wide, which wraps round the player. */
const SKY = 44;
const MOTES = 60;

export class Land {
  private built: Container[] = [];
  private builtFrom: unknown[] = [];
  private pulsing: Sprite[] = [];
  private motes: { sprite: Sprite; start: Point; pace: number }[] = [];
  private time = 0;
  private wind = 0;

  constructor(
    private readonly game: Game,
    private readonly layers: Layers,
  ) {}

  update(seconds: number): void {
    const { zone, me } = this.game.client;
    if (!zone || !me) return;
    if (this.builtFrom[0] !== zone || this.builtFrom[1] !== this.game.zone) this.build(zone);
    const time = (this.time += seconds);
    for (const sprite of this.pulsing) sprite.alpha = 0.4 + 0.2 * Math.sin(time * 3);
    const wrap = (at: number, middle: number): number => at - Math.round((at - middle) / SKY) * SKY;
    for (const { sprite, start, pace } of this.motes) {
      const x = start.x + time * pace * this.wind;
      const y = start.y + time * pace * 0.3 + Math.sin(time * pace) * 0.5;
      place(sprite, { x: wrap(x, me.x), y: wrap(y, me.y) });
    }
  }

  private build(zone: Zone): void {
    for (const thing of this.built) thing.destroy({ children: true });
    [this.built, this.pulsing, this.builtFrom] = [[], [], [zone, this.game.zone]];
    const theme = themeOf(this.game.zone.currentZone);
    const { width, height } = zone;
    const roll = dice(zone.zone);
    this.add(
      "floor",
      new TilingSprite({ texture: floor(theme), width: width * METRE, height: height * METRE }),
    );
    for (let count = Math.min(MOST_LITTER, (width * height) / SPARSENESS); count > 0; count--) {
      const sprite = new Sprite({
        texture: litter(theme, Math.floor(roll() * LITTER)),
        scale: 0.6 + roll() * 0.6,
      });
      this.add("floor", place(sprite, { x: roll() * width, y: roll() * height }));
    }
    const rim: Wall[] = [
      [-1, -1, width + 1, 0],
      [-1, 0, 0, height + WALL],
      [width, 0, width + 1, height + WALL],
      [-1, height + WALL / 2, width + 1, height + 1.5],
    ];
    const shadows = this.add("floor", new Graphics());
    for (const it of [...wallsOf(zone), ...rim]) this.raise(it, theme, shadows);
    this.furnish();
    this.wind = theme.wind;
    this.motes = Array.from({ length: MOTES }, () => {
      const sprite = new Sprite({ texture: light(), tint: theme.mote, scale: 0.08 + roll() * 0.1 });
      return {
        sprite: this.add("air", sprite),
        start: { x: roll() * SKY, y: roll() * SKY },
        pace: 0.5 + roll(),
      };
    });
  }

  private raise([left, top, right, bottom]: Wall, theme: Theme, shadows: Graphics): void {
    const [x, width, depth, tall] = [
      left * METRE,
      (right - left) * METRE,
      (bottom - top) * METRE,
      WALL * METRE,
    ];
    const y = top * METRE - tall;
    shadows.rect(x + 10, y + tall, width + 10, depth + 18).fill({ color: 0, alpha: 0.3 });
    // The stones are laid from the zone's corner, so that walls which meet share their courses.
    const cap = new TilingSprite({
      texture: wall(theme, "top"),
      x,
      y,
      width,
      height: depth,
      tilePosition: { x: -x, y: -y },
    });
    const face = new TilingSprite({
      texture: wall(theme, "face"),
      x,
      y: y + depth,
      width,
      height: tall,
    });
    const edge = new Graphics()
      .rect(x, y, width, depth + tall)
      .stroke({ color: "#15111a", width: 3 });
    edge.rect(x, y + depth - 3, width, 3).fill({ color: "#ffffff", alpha: 0.25 });
    this.add("standing", new Container({ children: [face, cap, edge], zIndex: bottom }));
  }

  private furnish(): void {
    const { currentZone, waypointRadius, safeHaven } = this.game.zone;
    for (const it of currentZone?.waypoints ?? []) {
      const ring = new Graphics().circle(0, 0, waypointRadius * METRE);
      if (!safeHaven)
        this.add("floor", place(ring.stroke({ color: "#6ff0e0", width: 4, alpha: 0.3 }), it));
      this.add("floor", place(new Sprite(waypoint(it.isUnlocked)), it));
      this.sign(it, it.name, "#6ff0e0", 2);
    }
    for (const it of currentZone?.portals ?? []) {
      this.add(
        "standing",
        place(new Sprite({ texture: gate("#c78bff", true), zIndex: it.y - 0.3 }), it),
      );
      this.sign(
        it,
        it.minLevel > 1 ? `${it.name} · level ${it.minLevel}` : it.name,
        "#dcb8ff",
        2.9,
      );
    }
  }

  private sign(at: Point, text: string, tint: string, lift: number): void {
    const pool = new Sprite({
      texture: light(),
      tint,
      scale: { x: 2.6, y: 1.7 },
      blendMode: "add",
    });
    this.pulsing.push(this.add("floor", place(pool, at)));
    this.add("air", place(label(text, tint), at, lift));
  }

  private add<T extends Container>(layer: keyof Layers, thing: T): T {
    this.built.push(this.layers[layer].addChild(thing));
    return thing;
  }
}
