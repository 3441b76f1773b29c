/** What passes: skills on the ground, and damage numbers. */

import type { Client } from "@freeexile/client";
import { combat } from "@freeexile/client/messages";
import { Container, Graphics } from "pixi.js";
import { elementColour, M } from "../art/palette.js";
import { label } from "./label.js";

/** A hidden tab draws no frames, so effects must not pile up in it. */
const MOST = 200;

interface Effect {
  art: Container;
  began: number;
  lasts: number;
  show(part: number): void;
}

export class Effects {
  readonly below = new Container();
  readonly above = new Container();
  private running: Effect[] = [];

  constructor(private readonly client: Client) {
    client.onMessage(combat.SkillCastEvent, (cast) => this.running.length < MOST && this.skill(cast));
    client.onMessage(combat.CombatDamageEvent, (hit) => this.running.length < MOST && this.number(hit));
    client.on("zone", () => this.running.forEach((effect) => (effect.began = -Infinity)));
  }

  update(): void {
    this.running = this.running.filter(({ art, began, lasts, show }) => {
      const part = (performance.now() - began) / lasts;
      if (part < 1) show(part);
      else art.destroy();
      return part < 1;
    });
  }

  /** It is faint while it is being cast, which is the warning to dodge. */
  private skill({ casterEntityId, shape, element, targetX, targetY, radius, degrees, castMs, lastsMs }: combat.SkillCastEvent): void {
    const caster = this.client.world.entities.get(casterEntityId);
    if (!caster || shape === combat.SkillShape.PROJECTILE) return;
    const [art, color] = [this.below.addChild(new Graphics()), elementColour(element)];
    if (shape === combat.SkillShape.ARC) {
      const [aim, half] = [Math.atan2(targetY - caster.serverY, targetX - caster.serverX), (degrees * Math.PI) / 360];
      art.moveTo(0, 0).arc(0, 0, radius * M, aim - half, aim + half).closePath().position.set(caster.x * M, caster.y * M);
    } else {
      art.circle(0, 0, radius * M).position.set(targetX * M, targetY * M);
    }
    art.fill({ color, alpha: 0.4 }).stroke({ color, width: 2 });
    const lasts = castMs + lastsMs + 250;
    const show = (part: number): unknown => (art.alpha = part * lasts < castMs ? 0.35 : Math.min(1, ((1 - part) * lasts) / 250));
    this.running.push({ art, began: performance.now(), lasts, show });
  }

  private number({ targetEntityId, mitigatedDamage, isCritical, targetEvaded, element }: combat.CombatDamageEvent): void {
    const target = this.client.world.entities.get(targetEntityId);
    if (!target) return;
    const colour = target === this.client.me ? "#ff6a5c" : elementColour(element);
    const art = this.above.addChild(label(targetEvaded ? "evaded" : String(mitigatedDamage), colour, isCritical ? 28 : 19));
    const [x, y] = [(target.x + Math.random() - 0.5) * M, (target.y - 1.8) * M];
    const show = (part: number): void => {
      art.position.set(x, y - Math.sqrt(part) * 1.3 * M);
      art.alpha = Math.min(1, 3 * (1 - part));
    };
    this.running.push({ art, began: performance.now(), lasts: 900, show });
  }
}
