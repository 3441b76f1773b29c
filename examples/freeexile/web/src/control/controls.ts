/** Turns keys, the mouse and touches into steering and actions. Keys and the stick beat a click. */

import type { combat } from "@freeexile/client/messages";
import { isAlive, Kind, nearest, type Point } from "../components.js";
import type { Game } from "../game.js";
import { byId } from "../ui/dom.js";
import type { Stage } from "../view/stage.js";
import type { Fighter } from "./fighter.js";
import { STILL, type Pilot } from "./pilot.js";
import { Stick } from "./stick.js";
import type { Targets } from "./targets.js";

/** How far off a monster draws the aim of a player with no pointer, in metres. */
const AUTO_AIM = 14;

/** How long the button is down before a click becomes following the pointer, in milliseconds. */
const HOLD = 250;

export class Controls {
  /** By `KeyboardEvent.code`, so that the keys are in the same places on every layout. */
  private readonly bindings = new Map<string, () => void>();
  private readonly held = new Set<string>();
  private readonly stick: Stick;
  /** On the screen, while the mouse is over the world. */
  private pointer?: Point;
  private leadingSince?: number;
  private facing: Point = { x: 1, y: 0 };
  private moving = false;

  constructor(
    private readonly game: Game,
    private readonly stage: Stage,
    private readonly targets: Targets,
    private readonly pilot: Pilot,
    private readonly fighter: Fighter,
  ) {
    const canvas = byId("game");
    this.stick = new Stick(canvas, (at) => this.click(at));
    this.listenToKeys();
    this.listenToMouse(canvas);
    this.bind("KeyE", () => this.use());
  }

  bind(code: string, action: () => void): void {
    this.bindings.set(code, action);
  }

  /** Call it once a frame, before the client's `update`. */
  steer(seconds: number): void {
    const manual = this.stick.direction ?? this.keyDirection();
    if (manual) this.pilot.stop();
    else if (this.pointer && performance.now() - (this.leadingSince ?? Infinity) > HOLD) {
      this.pilot.walk(this.stage.toWorld(this.pointer));
    }
    const { client, skills } = this.game;
    const direction =
      client.me && isAlive(client.me) ? (manual ?? this.pilot.direction(seconds)) : STILL;
    const length = Math.hypot(direction.x, direction.y);
    this.moving = length > 0;
    if (this.moving) this.facing = { x: direction.x / length, y: direction.y / length };
    client.steer(direction.x, direction.y, this.stick.biometrics);
    skills.skills.forEach((skill, at) => this.held.has(`Digit${at + 1}`) && this.cast(skill));
  }

  cast(skill: combat.Skill): void {
    this.fighter.cast(skill, this.aim());
  }

  dodge(): void {
    const { me } = this.game.client;
    if (!me) return;
    const to = !this.moving && this.pointer ? this.stage.toWorld(this.pointer) : undefined;
    this.fighter.dodge(to ? { x: to.x - me.x, y: to.y - me.y } : this.facing);
  }

  use(): void {
    const target = this.targets.inReach();
    if (target) this.pilot.use(target);
  }

  private aim(): Point {
    if (this.pointer) {
      const at = this.stage.toWorld(this.pointer);
      return this.targets.monsterAt(at) ?? at;
    }
    const me = this.game.client.me ?? STILL;
    const ahead = { x: me.x + this.facing.x * 4, y: me.y + this.facing.y * 4 };
    return nearest(this.game.entities(Kind.Monster).filter(isAlive), me, AUTO_AIM) ?? ahead;
  }

  /** Says whether the click was on bare ground. */
  private click(onScreen: Point): boolean {
    const at = this.stage.toWorld(onScreen);
    const [monster, target] = [this.targets.monsterAt(at), this.targets.at(at)];
    if (monster) this.pilot.attack(monster);
    else if (target) this.pilot.use(target);
    else this.pilot.walk(at);
    return !monster && !target;
  }

  private keyDirection(): Point | undefined {
    const down = (...codes: string[]): number => Number(codes.some((code) => this.held.has(code)));
    const x = down("KeyD", "ArrowRight") - down("KeyA", "ArrowLeft");
    const y = down("KeyS", "ArrowDown") - down("KeyW", "ArrowUp");
    return x || y ? { x, y } : undefined;
  }

  private listenToKeys(): void {
    addEventListener("keydown", (event) => {
      const { target, code, ctrlKey, metaKey, altKey } = event;
      if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) {
        if (code === "Escape") target.blur();
        return;
      }
      // A button reached with Tab keeps its own keys.
      if (target instanceof HTMLButtonElement && ["Enter", "Space"].includes(code)) return;
      if (ctrlKey || metaKey || altKey) return;
      this.held.add(code);
      const action = this.bindings.get(code);
      if (action) event.preventDefault();
      if (!event.repeat) action?.();
    });
    addEventListener("keyup", ({ code }) => this.held.delete(code));
    // A key that is let go in another window sends this one nothing.
    addEventListener("blur", () => this.held.clear());
  }

  private listenToMouse(canvas: HTMLElement): void {
    canvas.addEventListener("pointermove", (event) => {
      if (event.pointerType === "mouse") this.pointer = event;
    });
    canvas.addEventListener("pointerleave", () => (this.pointer = undefined));
    canvas.addEventListener("pointerdown", (event) => {
      if (event.pointerType !== "mouse") return;
      this.pointer = event;
      const second = this.game.skills.skills[1];
      if (event.button === 2 && second) this.cast(second);
      if (event.button === 0 && this.click(event)) this.leadingSince = performance.now();
    });
    addEventListener("pointerup", () => (this.leadingSince = undefined));
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  }
}
