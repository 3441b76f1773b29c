/** What the player sees: entities that last from frame to frame, and events as they change. */

import { Emitter } from "../events.js";
import { ComponentCatalogue, sameComponents, type ComponentValue } from "./components.js";
import { NO_COMPONENTS, type Seen, type StateReader } from "./frame.js";
import { RING, Timeline } from "./timeline.js";

/** The bits that say what a `change` is about. */
export const Change = { Motion: 1, Health: 2, Animation: 4, Kind: 8, Components: 16 } as const;

/** An entity in view. It is the same object from its `enter` to its `leave`. */
export interface Entity {
  readonly id: number;
  /** Where to draw it as of the last `update`: predicted for the player, interpolated for others. */
  readonly x: number;
  readonly y: number;
  /** Where the newest frame has it. All that follows is from that frame too. */
  readonly serverX: number;
  readonly serverY: number;
  readonly velocityX: number;
  readonly velocityY: number;
  readonly hp: number;
  readonly maxHp: number;
  /** 0 idle, 1 run, 2 attack, 3 hurt, 4 dodge, 5 die. */
  readonly animation: number;
  /** 1 is a player. The rest are the game's own. */
  readonly kind: number;
  /** A plugin's component by its full name, if the entity has it. `T` is not checked. */
  component<T = ComponentValue>(name: string): T | undefined;
}

export interface WorldEvents {
  enter: [entity: Entity];
  /** `changes` holds bits of {@link Change}. */
  change: [entity: Entity, changes: number];
  leave: [entity: Entity];
  /** A whole frame has been applied and announced. */
  frame: [tick: number];
}

class Body implements Entity {
  x = 0;
  y = 0;
  serverX = 0;
  serverY = 0;
  velocityX = 0;
  velocityY = 0;
  hp = 0;
  maxHp = 0;
  animation = 0;
  kind = 0;
  components = NO_COMPONENTS;
  /** The number of the last frame that held it. */
  frame = 0;
  /** What that frame changed. */
  changes = 0;
  /** Its x and y in each of the timeline's slots. */
  readonly track = new Float32Array(RING * 2);

  constructor(
    readonly id: number,
    private readonly catalogue: ComponentCatalogue,
  ) {}

  component<T = ComponentValue>(name: string): T | undefined {
    return this.catalogue.read(this.components, name) as T | undefined;
  }

  /** Takes on what a frame says, and gives what that changed. */
  take(seen: Seen): number {
    const moved = this.serverX !== seen.x || this.serverY !== seen.y;
    const turned = this.velocityX !== seen.velocityX || this.velocityY !== seen.velocityY;
    const same = sameComponents(this.components, seen.components);
    const changes =
      (moved || turned ? Change.Motion : 0) |
      (this.hp !== seen.hp || this.maxHp !== seen.maxHp ? Change.Health : 0) |
      (this.animation !== seen.animation ? Change.Animation : 0) |
      (this.kind !== seen.kind ? Change.Kind : 0) |
      (same ? 0 : Change.Components);
    this.serverX = seen.x;
    this.serverY = seen.y;
    this.velocityX = seen.velocityX;
    this.velocityY = seen.velocityY;
    this.hp = seen.hp;
    this.maxHp = seen.maxHp;
    this.animation = seen.animation;
    this.kind = seen.kind;
    if (!same) this.components = seen.components;
    return changes;
  }

  record(slot: number): void {
    this.track[slot * 2] = this.serverX;
    this.track[slot * 2 + 1] = this.serverY;
  }

  /** Makes it have always been where it is. */
  settle(): void {
    for (let slot = 0; slot < RING; slot++) this.record(slot);
    this.x = this.serverX;
    this.y = this.serverY;
  }
}

/** Times here are the client's clock, counted in ticks. */
export class World extends Emitter<WorldEvents> {
  readonly catalogue = new ComponentCatalogue();
  /** The newest frame's tick. */
  tick = 0;
  private readonly bodies = new Map<number, Body>();
  private readonly timeline = new Timeline();
  private frames = 0;

  get entities(): ReadonlyMap<number, Entity> {
    return this.bodies;
  }

  /** Takes in a frame. Listeners are called once the whole of it is in. */
  apply(state: StateReader, now: number): void {
    const { bodies } = this;
    const slot = this.nextSlot(state, now);
    const frame = ++this.frames;
    const entered: Body[] = [];
    for (const seen of state.entities) {
      let body = bodies.get(seen.id);
      if (body) {
        body.changes = body.take(seen);
        body.record(slot);
      } else {
        body = new Body(seen.id, this.catalogue);
        body.take(seen);
        body.settle();
        bodies.set(seen.id, body);
        entered.push(body);
      }
      body.frame = frame;
    }
    this.tick = state.tick;

    if (bodies.size > state.entities.length) this.remove((body) => body.frame !== frame);
    // A listener that closes the client empties the world.
    for (const body of entered) if (bodies.has(body.id)) this.emit("enter", body);
    for (const body of bodies.values()) if (body.changes) this.emit("change", body, body.changes);
    this.emit("frame", state.tick);
  }

  /** Puts every entity where it was two ticks ago. */
  interpolate(now: number): void {
    this.timeline.seek(now);
    const { alpha } = this.timeline;
    const from = this.timeline.from * 2;
    const to = this.timeline.to * 2;
    for (const body of this.bodies.values()) {
      const { track } = body;
      body.x = track[from]! + (track[to]! - track[from]!) * alpha;
      body.y = track[from + 1]! + (track[to + 1]! - track[from + 1]!) * alpha;
    }
  }

  /** Draws one entity elsewhere, until the next `interpolate`. */
  place(id: number, x: number, y: number): void {
    const body = this.bodies.get(id);
    if (!body) return;
    body.x = x;
    body.y = y;
  }

  /** Makes everything leave. */
  clear(): void {
    this.timeline.clear();
    this.remove(() => true);
  }

  private nextSlot({ tick, rested }: StateReader, now: number): number {
    const { timeline } = this;
    if (tick <= (timeline.newest ?? -1)) timeline.clear();
    timeline.observe(tick, now);
    // Without this, the first step after a rest would be spread over the whole of the rest.
    if (rested && tick - 1 > (timeline.newest ?? tick)) {
      const slot = timeline.push(tick - 1);
      this.bodies.forEach((body) => body.record(slot));
    }
    return timeline.push(tick);
  }

  private remove(leaves: (body: Body) => boolean): void {
    const gone = Array.from(this.bodies.values()).filter(leaves);
    for (const body of gone) this.bodies.delete(body.id);
    for (const body of gone) this.emit("leave", body);
  }
}
