/** All that the server has said and that still holds. The rest of the page reads it from here. */

import { Change, RefusedError } from "@freeexile/client";
import type { Client, Entity, Init, RequestType, RoutedType } from "@freeexile/client";
import { chat, combat, items, map_zone, monsters } from "@freeexile/client/messages";
import { npc, party, portal, progression, quest } from "@freeexile/client/messages";
import { Kind, lootOf, monsterOf, nameplateOf } from "./components.js";
import { toast } from "./ui/dom.js";

export class Game {
  zone = blank(map_zone.ZoneNotice);
  npcs = blank(npc.NpcsNotice);
  inventory = blank(items.Inventory);
  progress = blank(progression.ProgressNotice);
  quests = blank(quest.QuestProgressSyncNotice);
  party = blank(party.Party);
  skills = blank(combat.Skills);
  bestiary = blank(monsters.Bestiary);
  catalogue = blank(items.ItemCatalogue);
  meridians = blank(progression.Meridians);
  /** Why the way out is barred, and when a chamber's time ends by `performance.now`. */
  quarantine?: { code: portal.QuarantineErrorCode; ends?: number };
  /** It rises whenever any of the above changes, or a name does. */
  revision = 0;
  private readonly names = new Map<bigint, string>();

  constructor(readonly client: Client) {
    this.keep(map_zone.ZoneNotice, (it) => (this.zone = it));
    this.keep(npc.NpcsNotice, (it) => (this.npcs = it));
    this.keep(items.Inventory, (it) => (this.inventory = it));
    this.keep(progression.ProgressNotice, (it) => (this.progress = it));
    this.keep(quest.QuestProgressSyncNotice, (it) => (this.quests = it));
    this.keep(party.Party, (it) => (this.party = it));
    this.keep(combat.Skills, (it) => (this.skills = it));
    this.keep(monsters.Bestiary, (it) => (this.bestiary = it));
    this.keep(items.ItemCatalogue, (it) => (this.catalogue = it));
    this.keep(progression.Meridians, (it) => (this.meridians = it));
    this.keep(portal.QuarantineNotice, ({ code, remainingMs }) => {
      const ends = remainingMs ? performance.now() + remainingMs : undefined;
      this.quarantine = code ? { code, ends } : undefined;
    });
    client.onMessage(chat.ChatMessage, (it) => this.learn(it.senderPlayerId, it.senderName));
    client.world.on("enter", (entity) => this.readNameplate(entity));
    client.world.on("change", (entity, changes) => {
      if (changes & Change.Components) this.readNameplate(entity);
    });
    client.on("zone", () => (this.quarantine = undefined));
    client.on("login", () => this.askCatalogues());
  }

  get playerId(): bigint {
    return this.client.session?.playerId ?? 0n;
  }

  get level(): number {
    return this.progress.progress?.level ?? 1;
  }

  /** Makes a request. If it fails, the player is told why and there is no reply. */
  async ask<T, R>(type: RequestType<T, R>, value: Init<T>): Promise<R | undefined> {
    try {
      return await this.client.request(type, value);
    } catch (error) {
      toast(error instanceof RefusedError ? error.message : "The server did not answer", "bad");
      return undefined;
    }
  }

  entities(kind: number): Entity[] {
    return [...this.client.world.entities.values()].filter((entity) => entity.kind === kind);
  }

  /** The entity of a player who is in view. */
  entityOf(player: bigint): Entity | undefined {
    return this.entities(Kind.Player).find((entity) => nameplateOf(entity)?.player === player);
  }

  /** The name that a player last had in view or in chat. It is their own text. */
  playerName(player: bigint): string {
    return this.names.get(player) ?? `Exile ${player}`;
  }

  nameOf(entity: Entity): string {
    const [plate, loot] = [nameplateOf(entity), lootOf(entity)];
    if (plate) return this.playerName(plate.player);
    if (loot) {
      const template = this.templateOf(entity);
      return template
        ? this.stackName(template.templateId, loot.quantity)
        : `${loot.quantity} gold`;
    }
    return (this.breedOf(entity) ?? this.npcOf(entity))?.name ?? "";
  }

  breedOf(entity: Entity): monsters.Breed | undefined {
    const number = monsterOf(entity)?.breed;
    return this.bestiary.breeds.find((breed) => breed.number === number);
  }

  npcOf(entity: Entity): npc.NpcInfoPayload | undefined {
    return this.npcs.npcs.find((it) => it.entityId === entity.id);
  }

  templateOf(loot: Entity): items.Template | undefined {
    const number = lootOf(loot)?.template;
    return this.catalogue.templates.find((template) => template.number === number);
  }

  template(id: string): items.Template {
    const found = this.catalogue.templates.find((template) => template.templateId === id);
    return found ?? { ...blank(items.Template), templateId: id, name: id };
  }

  stackName(templateId: string, quantity: number): string {
    return this.template(templateId).name + (quantity > 1 ? ` ×${quantity}` : "");
  }

  itemsIn(slot: items.Slot): items.Item[] {
    return this.inventory.items.filter((item) => item.slot === slot);
  }

  private askCatalogues(): void {
    const asks: RequestType<object, unknown>[] = [
      combat.AskSkills,
      monsters.AskBestiary,
      items.AskItemCatalogue,
      progression.AskMeridians,
    ];
    // A server without one of these plugins refuses, and that part of the page stays empty.
    for (const type of asks) this.client.request(type, {}).catch(() => undefined);
  }

  private keep<T>(type: RoutedType<T>, store: (message: T) => void): void {
    this.client.onMessage(type, (message) => {
      store(message);
      this.revision++;
    });
  }

  private readNameplate(entity: Entity): void {
    const plate = nameplateOf(entity);
    if (!plate) return;
    this.learn(plate.player, new TextDecoder().decode(Uint8Array.from(plate.name.filter(Boolean))));
  }

  private learn(player: bigint, name: string): void {
    if (!name || this.names.get(player) === name) return;
    this.names.set(player, name);
    this.revision++;
  }
}

/** An id for an item request that no earlier visit has used. */
export function requestId(): bigint {
  return crypto.getRandomValues(new BigUint64Array(1))[0]!;
}

function blank<T>(type: { decode(bytes: Uint8Array): T }): T {
  return type.decode(new Uint8Array());
}
