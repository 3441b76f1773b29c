/** A trade with another player. It shows only the offers that the server holds. */

import { items } from "@freeexile/client/messages";
import type { Game } from "../game.js";
import { itemRow } from "./bag.js";
import { button, div, el, form, section, toast, type Child } from "./dom.js";
import { Panel } from "./panel.js";

const { TradeStage } = items;

export class Trade {
  private readonly panel = new Panel("trade", "left", () =>
    this.game.client.send(items.TradeCancelRequest, {}),
  );
  private readonly gold = el("input", {
    type: "number",
    min: "0",
    max: "1000000000",
    ariaLabel: "Gold",
  });

  constructor(private readonly game: Game) {
    game.client.onMessage(items.TradeNotice, (notice) => this.noticed(notice));
    game.client.on("zone", () => this.panel.close());
  }

  async ask(partnerEntityId: number): Promise<void> {
    const asked = await this.game.ask(items.TradeRequest, { partnerEntityId });
    if (asked && !this.panel.isOpen) toast("You have asked to trade");
  }

  private noticed(notice: items.TradeNotice): void {
    const partner = this.game.client.world.entities.get(notice.partnerEntityId);
    const name = partner ? this.game.nameOf(partner) : "Someone";
    if (notice.stage === TradeStage.ASKED) {
      offerChoice(`${name} asks to trade`, "Trade", () => this.ask(notice.partnerEntityId));
    } else if (notice.stage === TradeStage.OPEN) {
      if (!this.panel.isOpen) this.gold.value = "0";
      this.panel.open(`Trade with ${name}`, () => this.content(notice));
    } else {
      this.panel.close();
      toast(notice.stage === TradeStage.DONE ? "The trade is done" : "The trade is off");
    }
  }

  private content({ mine, theirs, revision }: items.TradeNotice): Child[] {
    const { game } = this;
    const offered = mine?.items ?? [];
    const offer = (stacks: items.Item[], gold = mine?.gold ?? 0n): unknown =>
      game.ask(items.TradeOfferRequest, { items: stacks, gold });
    const without = ({ itemId }: items.Item): items.Item[] =>
      offered.filter((it) => it.itemId !== itemId);
    const spare = game.itemsIn(items.Slot.BAG).flatMap((item) => {
      const given = offered.find((it) => it.itemId === item.itemId)?.quantity ?? 0;
      const add = (label: string, quantity: number): Child =>
        button(label, () => offer([...without(item), { ...item, quantity }]));
      const left = { ...item, quantity: item.quantity - given };
      if (left.quantity <= 0) return [];
      return itemRow(
        game,
        left,
        add("Offer", given + 1),
        left.quantity > 1 && add("All", item.quantity),
      );
    });
    const title = (who: string, side: items.Offer | undefined): string =>
      `${who} ${side?.gold ?? 0} gold${side?.accepted ? " · accepted" : ""}`;
    const accept = (): unknown => game.ask(items.TradeAcceptRequest, { revision });
    return [
      section(
        title("They give", theirs),
        (theirs?.items ?? []).map((item) => itemRow(game, item)),
        "No items",
      ),
      section(
        title("You give", mine),
        offered.map((item) =>
          itemRow(
            game,
            item,
            button("Remove", () => offer(without(item))),
          ),
        ),
        "No items",
      ),
      form(
        () => offer(offered, BigInt(this.gold.valueAsNumber || 0)),
        this.gold,
        el("button", {}, "Offer gold"),
      ),
      div("choices", button("Accept the trade", accept, !mine?.accepted)),
      section("Your bag", spare),
    ];
  }
}

/** How long another player's offer stays on the screen, in milliseconds. */
const PATIENCE = 30_000;

/** Shows another player's offer at the top of the screen, where it interrupts nothing. */
export function offerChoice(text: string, label: string, accepted: () => unknown): void {
  document.querySelector(".offer")?.remove();
  const yes = button(label, accepted);
  const offer = div(
    "offer",
    text,
    yes,
    button("No", () => offer.remove()),
  );
  yes.addEventListener("click", () => offer.remove());
  document.querySelector("#top")?.append(offer);
  setTimeout(() => offer.remove(), PATIENCE);
}
