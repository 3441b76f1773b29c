/** One entity on the stage: its figure, its name and its health. */

import type { Entity } from "@freeexile/client";
import { npc } from "@freeexile/client/messages";
import { Container, Graphics } from "pixi.js";
import { gate, loot, missile, monster, person } from "../art/figures.js";
import { M } from "../art/palette.js";
import { afflictionOf, Animation, isAlive, Kind, lootOf, nameplateOf } from "../components.js";
import type { Game } from "../game.js";
import { label } from "./label.js";

const NAMES: Record<number, string> = { [Kind.Player]: "#d6f5d0", [Kind.Npc]: "#ffd76a", [Kind.Loot]: "#dcefff" };

export class Actor extends Container {
  private readonly figure: Graphics;
  private readonly size: number;
  private readonly caption;
  private readonly bar = new Graphics().rect(0, 0, 34, 4).fill("#e2524a");
  private facing = 1;

  constructor(
    private readonly game: Game,
    private readonly entity: Entity,
  ) {
    super();
    this.size = game.breedOf(entity)?.boss ? 2 : 1;
    this.figure = this.addChild(figure(game, entity));
    const top = entity.kind === Kind.Loot ? -18 : -54 * this.size;
    this.caption = this.addChild(label("", NAMES[entity.kind] ?? "#f0c9b8"));
    this.caption.y = top - 4;
    this.addChild(this.bar).position.set(-17, top - 3);
    if (game.npcOf(entity)?.services.includes(npc.NpcService.QUEST_DISPATCH)) {
      this.addChild(label("!", "#ffd23c", 26)).y = top - 18;
    }
  }

  update(seconds: number): void {
    const { entity, figure, size } = this;
    const moved = Math.hypot(entity.x * M - this.x, entity.y * M - this.y) > 0.2;
    if (Math.abs(entity.x * M - this.x) > 0.2) this.facing = Math.sign(entity.x * M - this.x);
    this.position.set(entity.x * M, (this.zIndex = entity.y * M));
    this.caption.text = isAlive(entity) ? this.game.nameOf(entity) : "";
    this.bar.visible = entity.hp > 0 && entity.hp < entity.maxHp;
    this.bar.scale.x = entity.hp / entity.maxHp || 0;
    // A projectile's animation is its element.
    const pose = entity.kind === Kind.Projectile ? Animation.Idle : entity.animation;
    const lean = { [Animation.Attack]: 0.3, [Animation.Hurt]: -0.2, [Animation.Dodge]: 0.6, [Animation.Die]: -1.5 }[pose];
    const sway = moved && entity.maxHp > 0 ? Math.sin(seconds * 16) : 0;
    figure.rotation += ((lean ?? sway * 0.1) * this.facing - figure.rotation) * 0.4;
    figure.y = -Math.abs(sway) * 3;
    figure.scale.set(size * this.facing, size * (1 + Math.sin(seconds * 3 + entity.id) * 0.015));
    figure.alpha = pose === Animation.Dodge || pose === Animation.Die ? 0.5 : 1;
    figure.tint = pose === Animation.Hurt ? 0xff8070 : afflictionOf(entity)?.statuses ? 0xb8d8ff : 0xffffff;
  }
}

function figure(game: Game, entity: Entity): Graphics {
  const robe = (seed: number): string => `hsl(${(seed * 137) % 360}, 42%, 46%)`;
  switch (entity.kind) {
    case Kind.Player:
      return person(robe(Number((nameplateOf(entity)?.player ?? 0n) % 360n)), "#d9bd7c", true);
    case Kind.Npc:
      return person(robe(entity.id % 360), "#e9e4d6", false);
    case Kind.Loot:
      return loot(lootOf(entity)?.template === 0);
    case Kind.TownPortal:
      return gate("#62b4ff");
    case Kind.Projectile:
      return missile(entity.animation);
    default:
      return monster(game.breedOf(entity)?.monsterId ?? "");
  }
}
