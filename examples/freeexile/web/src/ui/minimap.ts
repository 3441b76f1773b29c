/** The map of the whole zone, with what is in view. A click on it walks there. */

import { isAlive, Kind, type Point } from "../components.js";
import { wallsOf } from "../control/path.js";
import type { Pilot } from "../control/pilot.js";
import type { Game } from "../game.js";
import { byId } from "./dom.js";
import type { Overlay } from "./overlay.js";

const COLOURS: Record<number, string> = {
  [Kind.Player]: "#7fe08a",
  [Kind.Monster]: "#e2524a",
  [Kind.Npc]: "#ffd76a",
  [Kind.TownPortal]: "#62b4ff",
};

/** Milliseconds between drawings. */
const EVERY = 100;

export class Minimap {
  private readonly canvas = byId("minimap") as HTMLCanvasElement;
  private readonly pen = this.canvas.getContext("2d")!;
  private drawn = 0;

  constructor(
    private readonly game: Game,
    pilot: Pilot,
    private readonly overlay: Overlay,
  ) {
    const { canvas } = this;
    canvas.addEventListener("click", ({ offsetX, offsetY }) => {
      const { width, height } = game.client.zone ?? { width: 0, height: 0 };
      pilot.walk({
        x: (offsetX / canvas.clientWidth) * width,
        y: (offsetY / canvas.clientHeight) * height,
      });
    });
    game.client.on("zone", ({ width, height }) => {
      canvas.height = Math.round((canvas.width * height) / width);
      canvas.style.setProperty("--aspect", String(Math.min(1, width / height)));
    });
  }

  toggle(): void {
    this.canvas.classList.toggle("large");
  }

  update(): void {
    const { pen, game } = this;
    const { zone, me, world } = game.client;
    if (!zone || !me || performance.now() - this.drawn < EVERY) return;
    this.drawn = performance.now();
    const scale = this.canvas.width / zone.width;
    const circle = ({ x, y }: Point, pixels: number, colour: string): void => {
      pen.fillStyle = colour;
      pen.beginPath();
      pen.arc(x, y, pixels / scale, 0, Math.PI * 2);
      pen.fill();
    };
    pen.setTransform(scale, 0, 0, scale, 0, 0);
    pen.clearRect(0, 0, zone.width, zone.height);
    pen.fillStyle = "#a0957c";
    for (const [left, top, right, bottom] of wallsOf(zone))
      pen.fillRect(left, top, right - left, bottom - top);
    circle(me, (this.overlay.interest ?? 0) * scale, "#62b4ff40");
    for (const waypoint of game.zone.currentZone?.waypoints ?? []) {
      circle(waypoint, game.zone.waypointRadius * scale, "#6ff0e020");
      circle(waypoint, 8, waypoint.isUnlocked ? "#6ff0e0" : "#55706c");
    }
    for (const portal of game.zone.currentZone?.portals ?? []) circle(portal, 9, "#c78bff");
    for (const entity of world.entities.values()) {
      const colour = COLOURS[entity.kind];
      if (colour && isAlive(entity)) circle(entity, game.breedOf(entity)?.boss ? 10 : 5, colour);
    }
    circle(me, 9, "#000");
    circle(me, 6.5, "#fff");
  }
}
