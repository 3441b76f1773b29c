/** The game's entity kinds and components, as `proto/src/components.rs` declares them. */

import type { Entity } from "@freeexile/client";

export const Kind = {
  Player: 1,
  Monster: 3,
  Npc: 4,
  Loot: 5,
  TownPortal: 6,
  Projectile: 7,
} as const;
export const Animation = { Idle: 0, Run: 1, Attack: 2, Hurt: 3, Dodge: 4, Die: 5 } as const;

/** A place, in metres. */
export interface Point {
  readonly x: number;
  readonly y: number;
}

export const speedOf = reader<{ metres_per_second: number }>("movement.Speed");
export const energyOf = reader<{ current: number; max: number; weapon_set: number }>(
  "combat.Energy",
);
export const afflictionOf = reader<{ statuses: number }>("combat.Afflicted");
export const monsterOf = reader<{ breed: number; phase: number }>("monsters.Monster");
export const lootOf = reader<{ template: number; quantity: number; owner: bigint }>("items.Loot");
export const townPortalOf = reader<{ owner: bigint; homeward: number }>("portal.TownPortal");
export const rankOf = reader<{ level: number }>("progression.Rank");
export const nameplateOf = reader<{ player: bigint; name: number[] }>("chat.Nameplate");

export function isAlive(entity: Entity): boolean {
  return entity.animation !== Animation.Die;
}

export function distance(a: Point, b: Point): number {
  return Math.hypot(a.x - b.x, a.y - b.y);
}

/** The nearest of some things, if any is within `limit` metres. */
export function nearest<T extends Point>(
  things: Iterable<T>,
  to: Point,
  limit: number,
): T | undefined {
  let best: T | undefined;
  for (const thing of things) {
    const away = distance(thing, to);
    if (away <= limit) [best, limit] = [thing, away];
  }
  return best;
}

function reader<T>(name: string): (entity: Entity | undefined) => T | undefined {
  return (entity) => entity?.component<T>(`freeexile.${name}`);
}
