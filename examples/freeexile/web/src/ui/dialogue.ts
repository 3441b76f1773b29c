/** A talk with a character, and the service that it opens. Walking away ends both. */

import { npc, quest } from "@freeexile/client/messages";
import { distance } from "../components.js";
import type { Game } from "../game.js";
import { button, div, el, type Child } from "./dom.js";
import { Panel } from "./panel.js";
import { forge, meridians, questBoard, shop } from "./services.js";

export class Dialogue {
  private readonly panel = new Panel("dialogue", "left");
  private character?: npc.NpcInfoPayload;

  constructor(private readonly game: Game) {}

  async talk(character: npc.NpcInfoPayload): Promise<void> {
    const reply = await this.game.ask(npc.InteractNpcRequest, { npcId: character.npcId });
    if (!reply?.node) return;
    const { node } = reply;
    this.character = character;
    this.panel.open(character.name, () => this.speech(character, node));
  }

  update(): void {
    if (!this.panel.isOpen || !this.character) return;
    const { me, world } = this.game.client;
    const entity = world.entities.get(this.character.entityId);
    if (!me || !entity || distance(me, entity) > this.game.npcs.reach) this.panel.close();
  }

  private speech(character: npc.NpcInfoPayload, node: npc.NpcDialogueNodePayload): Child[] {
    const choices = node.choices.map(({ choiceId, text }) =>
      button(text, () => this.choose(character, node.nodeId, choiceId)),
    );
    return [el("h3", {}, node.speakerTitle), el("p", {}, node.content), div("choices", ...choices)];
  }

  private async choose(
    character: npc.NpcInfoPayload,
    nodeId: string,
    choiceId: string,
  ): Promise<void> {
    const { npcId, name } = character;
    const reply = await this.game.ask(npc.SelectDialogueChoiceRequest, { npcId, nodeId, choiceId });
    if (!reply) return;
    const { node } = reply;
    const service = await this.service(npcId, reply.openedService);
    if (!node && !service) return this.panel.close();
    const again = button("Talk of something else", () => this.talk(character));
    this.panel.open(name, () => [
      ...(service?.() ?? []),
      ...(node ? this.speech(character, node) : [div("choices", again)]),
    ]);
  }

  private async service(
    npcId: string,
    service: npc.NpcService,
  ): Promise<(() => Child[]) | undefined> {
    const { game } = this;
    switch (service) {
      case npc.NpcService.SHOP_VAULT:
        return () => shop(game, npcId);
      case npc.NpcService.CRAFTING_FORGE:
        return () => forge(game);
      case npc.NpcService.MERIDIAN_INSIGHT:
        return () => meridians(game);
      case npc.NpcService.QUEST_DISPATCH: {
        let board = await game.ask(quest.AskQuestBoard, {});
        const replace = (next: quest.QuestBoard | undefined): void => {
          board = next ?? board;
          this.panel.redraw();
        };
        return () => (board ? questBoard(game, board, replace) : []);
      }
      default:
        return undefined;
    }
  }
}
