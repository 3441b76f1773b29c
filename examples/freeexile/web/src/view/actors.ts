/** Draws the entities in view, each with its name and health. */

import { Change, type Entity } from "@freeexile/client";
import { combat, npc } from "@freeexile/client/messages";
import { Container, Sprite, Texture, type Text } from "pixi.js";
import {
  characterLook,
  figure,
  monsterLook,
  playerLook,
  STRIDE,
  STRIKE,
  type Look,
} from "../art/figures.js";
import { lootTexture } from "../art/icons.js";
import { elementColour } from "../art/paint.js";
import { gate, light } from "../art/scenery.js";
import { afflictionOf, Animation, isAlive, Kind, nameplateOf, rankOf } from "../components.js";
import type { Targets } from "../control/targets.js";
import type { Game } from "../game.js";
import { label, place, type Layers } from "./layers.js";

const NAME_COLOURS: Record<number, string> = {
  [Kind.Player]: "#e9f4ff",
  [Kind.Monster]: "#ffb0a0",
  [Kind.Npc]: "#ffd76a",
  [Kind.Loot]: "#fff3c4",
};

/** The health bar's width, in pixels of the art. */
const BAR = 64;

/** How many poses a metre of walking takes. */
const GAIT = 2.2;

export class Actors {
  private readonly actors = new Map<number, Actor>();

  constructor(game: Game, targets: Targets, layers: Layers) {
    const { world } = game.client;
    world.on("enter", (entity) => {
      if (!targets.isOthersLoot(entity))
        this.actors.set(entity.id, new Actor(game, entity, layers));
    });
    world.on("leave", ({ id }) => {
      this.actors.get(id)?.destroy();
      this.actors.delete(id);
    });
    world.on(
      "change",
      ({ id }, changes) => changes & Change.Components && this.actors.get(id)?.dress(),
    );
    game.client.onMessage(combat.SkillCastEvent, (it) =>
      this.actors.get(it.casterEntityId)?.strike(it.targetX),
    );
  }

  update(seconds: number): void {
    for (const actor of this.actors.values()) actor.update(seconds);
  }
}

class Actor {
  private readonly body = new Sprite();
  private readonly plate = new Container();
  private readonly name: Text;
  private readonly health = new Sprite({ texture: Texture.WHITE, x: -BAR / 2, y: 4, height: 6 });
  private readonly bar = new Container();
  private look?: Look;
  private revision = -1;
  private last: { x: number; y: number };
  private facing = 1;
  private walked = 0;
  private striking = 0;
  private fallen = 0;
  private age = Math.random() * 10;

  constructor(
    private readonly game: Game,
    private readonly entity: Entity,
    layers: Layers,
  ) {
    this.last = { x: entity.x, y: entity.y };
    this.name = label(
      "",
      NAME_COLOURS[entity.kind] ?? "#ffffff",
      entity.kind === Kind.Monster ? 18 : 21,
    );
    this.health.tint = entity.kind === Kind.Player ? "#6fd07a" : "#e2524a";
    const trough = new Sprite({
      texture: Texture.WHITE,
      tint: 0,
      x: -BAR / 2 - 2,
      y: 2,
      width: BAR + 4,
      height: 10,
    });
    this.bar.addChild(trough, this.health);
    this.plate.addChild(this.name, this.bar);
    layers.standing.addChild(this.body);
    layers.air.addChild(this.plate);
  }

  /** Picks its picture and name, which can arrive after it does. */
  dress(): void {
    const { game, entity, body } = this;
    const [breed, character, rank] = [game.breedOf(entity), game.npcOf(entity), rankOf(entity)];
    const level = rank?.level ?? breed?.level;
    const mark = character?.services.includes(npc.NpcService.QUEST_DISPATCH) ? "! " : "";
    this.name.text = mark + game.nameOf(entity) + (level ? ` · ${level}` : "");
    this.revision = game.revision;
    switch (entity.kind) {
      case Kind.Player:
        this.look = playerLook(nameplateOf(entity)?.player ?? 0n);
        break;
      case Kind.Npc:
        this.look = characterLook(character?.npcId ?? "");
        break;
      case Kind.Loot:
        body.texture = lootTexture(game.templateOf(entity));
        body.scale.set(0.75);
        break;
      case Kind.TownPortal:
        body.texture = gate("#62b4ff", false);
        break;
      case Kind.Projectile:
        Object.assign(body, {
          texture: light(),
          tint: elementColour(entity.animation),
          blendMode: "add",
        });
        body.scale.set(0.9, 0.3);
        break;
      default:
        this.look = monsterLook(breed?.monsterId ?? "beast", breed?.boss ?? false);
    }
    // Only a sprite's first texture gives it an anchor.
    body.anchor.copyFrom((this.look ? figure(this.look, 0) : body.texture).defaultAnchor!);
  }

  strike(towardsX: number): void {
    this.facing = Math.sign(towardsX - this.entity.x) || this.facing;
    this.striking = 0.22;
  }

  update(seconds: number): void {
    const { entity, body, look } = this;
    if (this.revision !== this.game.revision) this.dress();
    this.age += seconds;
    const flying = entity.kind === Kind.Projectile;
    place(
      body,
      entity,
      flying ? 0.8 : entity.kind === Kind.Loot ? 0.06 * Math.sin(this.age * 3) : 0,
    );
    body.zIndex = entity.y;
    if (flying) body.rotation = Math.atan2(entity.velocityY, entity.velocityX);
    if (entity.kind === Kind.TownPortal) body.scale.set(1 + 0.04 * Math.sin(this.age * 5), 1);
    if (look) this.pose(look, seconds);
    place(this.plate, entity, look ? 1.85 * look.size : 0.65);
    const hurt = entity.hp < entity.maxHp;
    this.plate.visible = !look || isAlive(entity);
    this.bar.visible = hurt;
    if (hurt) this.health.width = (BAR * entity.hp) / entity.maxHp;
  }

  destroy(): void {
    this.body.destroy();
    this.plate.destroy({ children: true });
  }

  private pose(look: Look, seconds: number): void {
    const { entity, body } = this;
    const [across, down] = [entity.x - this.last.x, entity.y - this.last.y];
    const step = Math.hypot(across, down);
    this.last = { x: entity.x, y: entity.y };
    this.striking -= seconds;
    if (this.striking <= 0 && Math.abs(across) > seconds * 0.5) this.facing = Math.sign(across);
    this.walked = step > seconds * 0.3 ? this.walked + step / look.size : 0;
    this.fallen = isAlive(entity) ? 0 : Math.min(1, this.fallen + seconds * 4);
    const dodging = entity.animation === Animation.Dodge;
    body.texture = figure(
      look,
      this.striking > 0 ? STRIKE : Math.ceil(this.walked * GAIT) % STRIDE,
    );
    body.scale.set(look.size * this.facing, look.size * (1 + 0.015 * Math.sin(this.age * 3)));
    body.rotation = this.facing * (dodging ? 0.5 : this.fallen * -1.5);
    body.alpha = dodging ? 0.5 : 1 - this.fallen * 0.45;
    const afflicted = afflictionOf(entity)?.statuses ? 0xb0e0c8 : 0xffffff;
    body.tint = entity.animation === Animation.Hurt ? 0xff8070 : afflicted;
  }
}
