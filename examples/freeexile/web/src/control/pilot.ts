/** Carries out a click: walks to a place, walks to a thing and uses it, or chases and attacks. */

import type { Entity } from "@freeexile/client";
import { distance, isAlive, speedOf, type Point } from "../components.js";
import type { Game } from "../game.js";
import type { Fighter } from "./fighter.js";
import { Paths } from "./path.js";
import type { Target } from "./targets.js";

export const STILL: Point = { x: 0, y: 0 };

/** The part of a reach that the player closes to, since the server has them a little behind. */
const CLOSE = 0.7;

/** How far a moving goal gets, in metres, before the way to it is found again. */
const STRAY = 1;

export class Pilot {
  private paths?: Paths;
  private corners: Point[] = [];
  private goal?: Point;
  private errand?: Target;
  private prey?: Entity;

  constructor(
    private readonly game: Game,
    private readonly fighter: Fighter,
  ) {
    game.client.on("zone", (zone) => {
      this.paths = new Paths(zone);
      this.stop();
    });
    game.client.world.on("leave", (entity) => entity === this.prey && this.stop());
  }

  /** Where a walk will end. */
  get destination(): Point | undefined {
    return this.prey ?? this.corners.at(-1);
  }

  stop(): void {
    this.corners = [];
    this.goal = this.errand = this.prey = undefined;
  }

  walk(to: Point): void {
    this.errand = this.prey = undefined;
    this.head(to);
  }

  use(target: Target): void {
    this.stop();
    this.head(target);
    this.errand = target;
  }

  attack(prey: Entity): void {
    this.stop();
    this.prey = prey;
  }

  /** The direction for a frame that is this long. */
  direction(seconds: number): Point {
    const { me } = this.game.client;
    if (!me || !isAlive(me) || (this.prey && !isAlive(this.prey))) this.stop();
    if (!me) return STILL;
    const { errand, prey } = this;
    if (errand && distance(me, errand) <= errand.reach * CLOSE) {
      if (distance({ x: me.serverX, y: me.serverY }, errand) >= errand.reach) return STILL;
      this.stop();
      errand.use();
    } else if (prey) {
      const [skill] = this.game.skills.skills;
      if (skill && distance(me, prey) <= skill.range * 0.9 && this.paths?.isClear(me, prey, 0)) {
        this.fighter.cast(skill, prey);
        return STILL;
      }
      this.head(prey);
    }
    return this.follow(me, (speedOf(me)?.metres_per_second ?? 0) * seconds);
  }

  private head({ x, y }: Point): void {
    const { me } = this.game.client;
    if (!me || !this.paths) return;
    if (this.corners.length > 1 && this.goal && distance(this.goal, { x, y }) < STRAY) return;
    this.goal = { x, y };
    this.corners = this.paths.find(me, this.goal);
  }

  private follow(me: Point, stride: number): Point {
    while (this.corners[0] && distance(me, this.corners[0]) < 0.1) this.corners.shift();
    const [next] = this.corners;
    if (!next) return STILL;
    // The last step is a short one, or slow frames would overshoot for ever.
    const length = Math.max(distance(me, next), stride);
    return { x: (next.x - me.x) / length, y: (next.y - me.y) / length };
  }
}
