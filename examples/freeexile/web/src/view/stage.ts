/** Draws the world round the player. */

import type { Entity } from "@freeexile/client";
import { Application, Container, Graphics } from "pixi.js";
import "pixi.js/unsafe-eval";
import { gate, obelisk } from "../art/figures.js";
import { climateOf, M } from "../art/palette.js";
import { ground, wall } from "../art/scenery.js";
import { distance, type Point } from "../components.js";
import { wallsOf } from "../control/path.js";
import type { Targets } from "../control/targets.js";
import type { Game } from "../game.js";
import { byId } from "../ui/dom.js";
import { Actor } from "./actor.js";
import { Effects } from "./effects.js";
import { label } from "./label.js";

/** About how many metres the screen's diagonal shows. */
const DIAGONAL = 42;

export class Stage {
  private readonly world = new Container();
  private readonly floor = new Container();
  private readonly standing = new Container({ sortableChildren: true });
  private readonly marker = new Graphics().ellipse(0, 0, 12, 6).stroke({ color: "#ffffff", alpha: 0.7, width: 2 });
  private readonly actors = new Map<Entity, Actor>();
  private readonly effects: Effects;
  private scenery: Container[] = [];
  /** What the scenery and the figures were made from. */
  private sources: unknown[] = [];

  private constructor(
    private readonly app: Application,
    private readonly game: Game,
    private readonly targets: Targets,
  ) {
    this.effects = new Effects(game.client);
    this.world.addChild(this.floor, this.effects.below, this.marker, this.standing, this.effects.above);
    app.stage.addChild(this.world);
    game.client.world.on("leave", (entity) => this.dismiss(entity));
  }

  static async create(game: Game, targets: Targets): Promise<Stage> {
    const [app, canvas] = [new Application(), byId("game") as HTMLCanvasElement];
    const resolution = Math.min(2, devicePixelRatio);
    await app.init({ canvas, resolution, resizeTo: window, autoDensity: true, antialias: true, background: "#100c0a" });
    return new Stage(app, game, targets);
  }

  onFrame(frame: (seconds: number) => void): void {
    this.app.ticker.add(({ elapsedMS }) => frame(elapsedMS / 1000));
  }

  toWorld({ x, y }: Point): Point {
    const local = this.world.toLocal({ x, y });
    return { x: local.x / M, y: local.y / M };
  }

  toScreen({ x, y }: Point): Point {
    return this.world.toGlobal({ x: x * M, y: y * M });
  }

  draw(destination: Point | undefined): void {
    const { game, world, actors } = this;
    const { me, zone } = game.client;
    if (!me || !zone) return;
    const sources = [zone, game.zone, game.npcs, game.bestiary];
    if (sources.some((source, at) => source !== this.sources[at])) this.setScene();
    this.sources = sources;

    const { width, height } = this.app.screen;
    const zoom = Math.max(0.65, Math.hypot(width, height) / DIAGONAL / M);
    world.scale.set(zoom);
    world.position.set(width / 2 - me.x * M * zoom, height / 2 - me.y * M * zoom);
    for (const entity of game.client.world.entities.values()) {
      if (distance(entity, me) > DIAGONAL / 2 + 8 || this.targets.isOthersLoot(entity)) {
        this.dismiss(entity);
        continue;
      }
      if (!actors.has(entity)) actors.set(entity, this.standing.addChild(new Actor(game, entity)));
      actors.get(entity)?.update(performance.now() / 1000);
    }
    this.marker.visible = destination !== undefined;
    if (destination) this.marker.position.set(destination.x * M, destination.y * M);
    this.effects.update();
  }

  private dismiss(entity: Entity): void {
    this.actors.get(entity)?.destroy({ children: true, context: true });
    this.actors.delete(entity);
  }

  private setScene(): void {
    const [zone, { currentZone, waypointRadius }] = [this.game.client.zone!, this.game.zone];
    const climate = climateOf(currentZone?.environment);
    [...this.actors.keys()].forEach((entity) => this.dismiss(entity));
    for (const old of this.floor.removeChildren()) old.destroy({ texture: true, textureSource: true, context: true });
    for (const old of this.scenery) old.destroy({ children: true, context: true });

    const landmark = ({ x, y }: Point, art: Graphics, name: string, colour: string): Container => {
      const caption = Object.assign(label(name, colour, 15), { y: 34 });
      return new Container({ x: x * M, y: y * M, zIndex: y * M - 8, children: [art, caption] });
    };
    const [waypoints, portals] = [currentZone?.waypoints ?? [], currentZone?.portals ?? []];
    const circles = new Graphics();
    for (const { x, y } of waypoints) {
      circles.circle(x * M, y * M, waypointRadius * M).fill({ color: "#6ff0e0", alpha: 0.06 });
      circles.stroke({ color: "#6ff0e0", alpha: 0.35, width: 2 });
    }
    this.floor.addChild(ground(zone.width, zone.height, climate), circles);
    this.scenery = [
      ...wallsOf(zone).map((box) => wall(box, climate)),
      ...waypoints.map((it) => landmark(it, obelisk(it.isUnlocked), it.name, "#b5f5ec")),
      ...portals.map((it) => landmark(it, gate("#c78bff"), it.name + (it.minLevel ? `, level ${it.minLevel}` : ""), "#e6d0ff")),
    ];
    this.scenery.forEach((piece) => this.standing.addChild(piece));
  }
}
