/** What in the world can be clicked or used, how near the player must be, and what that does. */

import type { Entity } from "@freeexile/client";
import { items, map_zone, portal } from "@freeexile/client/messages";
import { distance, isAlive, Kind, lootOf, nameplateOf, nearest } from "../components.js";
import { townPortalOf, type Point } from "../components.js";
import type { Game } from "../game.js";
import type { Dialogue } from "../ui/dialogue.js";
import type { People } from "../ui/people.js";
import type { Travel } from "../ui/travel.js";

export interface Target extends Point {
  /** What using it does, in words. */
  verb: string;
  /** In metres. */
  reach: number;
  /** How far above its place its middle is drawn, in metres. */
  lift: number;
  use(): void;
}

interface Windows {
  dialogue: Dialogue;
  travel: Travel;
  people: People;
}

/** How far from a thing's middle a click may land, in metres. */
const CLICK = 1.1;

export class Targets {
  constructor(
    private readonly game: Game,
    private readonly windows: Windows,
  ) {}

  /** The nearest thing that the player can use from where they stand. */
  inReach(): Target | undefined {
    const { me } = this.game.client;
    if (!me || !isAlive(me)) return undefined;
    return nearest(
      this.all().filter((it) => distance(it, me) <= it.reach),
      me,
      Infinity,
    );
  }

  /** What is drawn at a point. Other players come last, so that a crowd hides nothing. */
  at(point: Point): Target | undefined {
    const hit = (list: Target[]): Target | undefined => {
      const middles = list.map((target) => ({ x: target.x, y: target.y - target.lift, target }));
      return nearest(middles, point, CLICK)?.target;
    };
    return hit(this.all()) ?? hit(this.players());
  }

  monsterAt({ x, y }: Point): Entity | undefined {
    return nearest(
      this.game.entities(Kind.Monster).filter(isAlive),
      { x, y: y + 0.6 },
      CLICK * 1.2,
    );
  }

  /** Loot is personal, so other players' is neither drawn nor offered. */
  isOthersLoot(entity: Entity): boolean {
    return entity.kind === Kind.Loot && lootOf(entity)?.owner !== this.game.playerId;
  }

  all(): Target[] {
    const { game } = this;
    const { currentZone, portalReach, waypointRadius } = game.zone;
    const portals = (currentZone?.portals ?? []).map(({ x, y, name, portalId }): Target => {
      const use = (): void => void game.ask(map_zone.EnterZoneRequest, { portalId });
      return { x, y, verb: `Enter ${name}`, reach: portalReach, lift: 1.1, use };
    });
    const waypoints = (currentZone?.waypoints ?? []).map(({ x, y }): Target => {
      // The safe circle is wide, and from its rim the prompt would be about something far off.
      const reach = Math.min(waypointRadius, portalReach);
      return {
        x,
        y,
        verb: "Use the waypoint",
        reach,
        lift: 0.5,
        use: () => this.windows.travel.open(),
      };
    });
    const entities = [...game.client.world.entities.values()];
    return [...portals, ...waypoints, ...entities.flatMap((entity) => this.ofEntity(entity) ?? [])];
  }

  private ofEntity(entity: Entity): Target | undefined {
    const { game } = this;
    const { x, y, id, kind } = entity;
    if (kind === Kind.Loot && !this.isOthersLoot(entity)) {
      const use = (): void => void game.ask(items.PickUpRequest, { lootEntityId: id });
      return {
        x,
        y,
        verb: `Pick up ${game.nameOf(entity)}`,
        reach: game.catalogue.reach,
        lift: 0.3,
        use,
      };
    }
    if (kind === Kind.TownPortal) {
      const verb = townPortalOf(entity)?.homeward ? "Go home" : "Go back";
      const use = (): void => void game.ask(portal.EnterTownPortalRequest, { portalId: id });
      return { x, y, verb, reach: game.zone.portalReach, lift: 1, use };
    }
    const character = game.npcOf(entity);
    if (!character) return undefined;
    const use = (): void => void this.windows.dialogue.talk(character);
    return { x, y, verb: `Talk to ${character.name}`, reach: game.npcs.reach, lift: 0.8, use };
  }

  private players(): Target[] {
    return this.game.entities(Kind.Player).flatMap((entity) => {
      const player = nameplateOf(entity)?.player;
      if (player === undefined || player === this.game.playerId) return [];
      const use = (): void => this.windows.people.show(player);
      return { x: entity.x, y: entity.y, verb: "Look", reach: Infinity, lift: 0.8, use };
    });
  }
}
