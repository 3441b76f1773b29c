/** Other players: the party, who is near, what can be done with each, and the player's own name. */

import { chat, party } from "@freeexile/client/messages";
import { Kind, nameplateOf, rankOf } from "../components.js";
import type { Game } from "../game.js";
import type { Chat } from "./chat.js";
import { button, div, el, form, row, section, toast, type Child } from "./dom.js";
import { Panel } from "./panel.js";
import { offerChoice, type Trade } from "./trade.js";

export class People {
  private readonly panel = new Panel("people", "right");
  private readonly name = el("input", { maxLength: 32, required: true, placeholder: "A new name" });

  constructor(
    private readonly game: Game,
    private readonly talk: Chat,
    private readonly trade: Trade,
  ) {
    const { client } = game;
    client.onMessage(party.InvitationNotice, ({ leaderPlayerId }) => {
      const join = (): unknown => game.ask(party.JoinPartyRequest, { leaderPlayerId });
      offerChoice(`${game.playerName(leaderPlayerId)} invites you to a party`, "Join", join);
    });
    for (const event of ["enter", "leave"] as const) {
      client.world.on(
        event,
        ({ kind }) => kind === Kind.Player && this.panel.isOpen && game.revision++,
      );
    }
    talk.onSender = (player) => this.show(player);
  }

  toggle(): void {
    this.panel.toggle("People", () => this.everyone());
  }

  show(player: bigint): void {
    this.panel.open("Player", () => [this.card(player)]);
  }

  private everyone(): Child[] {
    const { game } = this;
    const { members } = game.party;
    const cards = (players: bigint[]): Child[] =>
      players.filter((player) => player !== game.playerId).map((player) => this.card(player));
    const near = game.entities(Kind.Player).flatMap((entity) => nameplateOf(entity)?.player ?? []);
    const leave = button("Leave the party", () => game.ask(party.LeavePartyRequest, {}));
    return [
      section(`You are ${game.playerName(game.playerId)}`, [
        form(() => this.rename(), this.name, el("button", {}, "Rename")),
      ]),
      members.length > 0 && section("Party", [...cards(members), leave]),
      section("Nearby", cards(near.filter((player) => !members.includes(player))), "Nobody"),
    ];
  }

  private card(playerId: bigint): HTMLElement {
    const { game } = this;
    const entity = game.entityOf(playerId);
    const invite = async (): Promise<unknown> =>
      (await game.ask(party.InviteRequest, { playerId })) && toast("The invitation is sent");
    const block = async (blocked: boolean): Promise<unknown> =>
      (await game.ask(chat.BlockRequest, { playerId, blocked })) &&
      toast(blocked ? "Blocked" : "Unblocked");
    // Names are not unique, so the id is shown too.
    const detail = `#${playerId} · ${entity ? `level ${rankOf(entity)?.level ?? 1}` : "elsewhere"}`;
    const actions = [
      !game.party.members.includes(playerId) && button("Invite", invite),
      entity && button("Trade", () => this.trade.ask(entity.id)),
      button("Whisper", () => this.talk.whisper(playerId)),
      button("Block", () => block(true)),
      button("Unblock", () => block(false)),
    ];
    return div(
      "card",
      row(undefined, game.playerName(playerId), detail),
      div("actions", ...actions),
    );
  }

  private async rename(): Promise<void> {
    this.name.blur();
    if (await this.game.ask(chat.RenameRequest, { name: this.name.value })) this.name.value = "";
  }
}
