/** Skills, the dodge and the weapon sets: sends them, and keeps their cooldowns for the belt. */

import { combat } from "@freeexile/client/messages";
import { distance, energyOf, isAlive, type Point } from "../components.js";
import type { Game } from "../game.js";
import { toast } from "../ui/dom.js";

/** How long a cast waits for the server's word before a held key tries again, in milliseconds. */
const RETRY = 300;

export class Fighter {
  private readonly readyAt = new Map<number, number>();
  private retryAt = 0;
  private dodgeAt = 0;
  /** A swap has no message of its own: it goes with the next cast. */
  private chosenSet?: number;

  constructor(private readonly game: Game) {
    const { client } = game;
    client.onMessage(combat.SkillCastEvent, ({ casterEntityId, skillId, castMs }) => {
      if (casterEntityId !== client.session?.entityId) return;
      const skill = game.skills.skills.find((it) => it.skillId === skillId);
      this.readyAt.set(skillId, performance.now() + (skill?.cooldownMs ?? 0));
      this.retryAt = performance.now() + castMs;
      this.chosenSet = undefined;
    });
    client.on("refused", ({ code, message, opcode }) => {
      // The belt already shows a cooldown, and a held key can be a moment early.
      if (code === "cooldown") return;
      if (opcode === combat.PhantomEvasionRequest.opcode) this.dodgeAt = 0;
      toast(message, "bad");
    });
  }

  get weaponSet(): number {
    return this.chosenSet ?? energyOf(this.game.client.me)?.weapon_set ?? 1;
  }

  /** The part of a skill's cooldown that is left, from 0 to 1. */
  cooling({ skillId, cooldownMs }: combat.Skill): number {
    return left(this.readyAt.get(skillId) ?? 0, cooldownMs);
  }

  dodgeCooling(): number {
    return left(this.dodgeAt, this.game.skills.dodgeCooldownMs);
  }

  swap(): void {
    this.chosenSet = 3 - this.weaponSet;
  }

  cast(skill: combat.Skill, at: Point): void {
    const { client } = this.game;
    const { me } = client;
    if (!me || !isAlive(me) || this.cooling(skill) > 0 || performance.now() < this.retryAt) return;
    this.retryAt = performance.now() + RETRY;
    // An area aimed too far off lands at the edge of its range, and is not refused.
    const part = Math.min(1, (skill.range * 0.95) / distance(me, at) || 1);
    client.send(combat.CastMartialSkillRequest, {
      casterEntityId: me.id,
      skillId: skill.skillId,
      targetX: me.x + (at.x - me.x) * part,
      targetY: me.y + (at.y - me.y) * part,
      activeWeaponSet: this.weaponSet,
      clientTimestampMs: Math.round(client.serverNow()),
    });
  }

  dodge({ x, y }: Point): void {
    const { client, skills } = this.game;
    if (!client.me || this.dodgeCooling() > 0) return;
    this.dodgeAt = performance.now() + skills.dodgeCooldownMs;
    client.send(combat.PhantomEvasionRequest, {
      entityId: client.me.id,
      evasionDirX: x,
      evasionDirY: y,
      clientTimestampMs: Math.round(client.serverNow()),
    });
  }
}

function left(until: number, whole: number): number {
  return whole > 0 ? Math.max(0, until - performance.now()) / whole : 0;
}
