/** The inventory and the equipment. */

import { items } from "@freeexile/client/messages";
import { itemIcon } from "../art/icons.js";
import { requestId, type Game } from "../game.js";
import type { Chat } from "./chat.js";
import { button, div, el, row, section, toast, type Child } from "./dom.js";
import { Panel } from "./panel.js";

const { Slot } = items;

const WORN: [items.Slot, string][] = [
  [Slot.MAIN_WEAPON, "Weapon I"],
  [Slot.SECOND_WEAPON, "Weapon II"],
  [Slot.ARMOUR, "Armour"],
  [Slot.CHARM, "Charm"],
];

export class Bag {
  private readonly panel = new Panel("bag", "right");
  private selected?: bigint;

  constructor(
    private readonly game: Game,
    private readonly chat: Chat,
  ) {}

  /** The stack that the belt's flask uses. */
  get remedy(): items.Item | undefined {
    return this.game.itemsIn(Slot.BAG).find((item) => this.game.template(item.templateId).usable);
  }

  toggle(): void {
    this.panel.toggle("Inventory", () => this.content());
  }

  use(item: items.Item | undefined): void {
    if (!item) return toast("You have nothing to drink", "bad");
    void this.game.ask(items.UseItemRequest, { requestId: requestId(), itemId: item.itemId });
  }

  private content(): Child[] {
    const { game } = this;
    const carried = game.itemsIn(Slot.BAG);
    const cells = Array.from({ length: game.catalogue.bagSize }, (_, at) => this.cell(carried[at]));
    const worn = WORN.map(([slot, name]) =>
      div("", this.cell(game.itemsIn(slot)[0]), el("small", {}, name)),
    );
    const selected = game.inventory.items.find((item) => item.itemId === this.selected);
    return [
      div("worn", ...worn),
      selected && selected.slot !== Slot.VAULT
        ? this.detail(selected)
        : div("detail", el("small", {}, "Choose an item.")),
      section(`Bag · ${game.inventory.gold} gold`, [div("cells", ...cells)]),
    ];
  }

  private cell(item: items.Item | undefined): HTMLElement {
    if (!item) return div("cell");
    const template = this.game.template(item.templateId);
    const count = item.quantity > 1 && el("span", {}, String(item.quantity));
    const cell = button([itemIcon(template), count], () => {
      this.selected = item.itemId;
      this.panel.redraw();
    });
    cell.className = item.itemId === this.selected ? "cell chosen" : "cell";
    cell.title = template.name;
    return cell;
  }

  private detail(item: items.Item): HTMLElement {
    const { slot, usable } = this.game.template(item.templateId);
    const move = (label: string, to: items.Slot): Child =>
      item.slot !== to && button(label, () => moveItem(this.game, { ...item, quantity: 1 }, to));
    const actions = [
      usable && button("Use", () => this.use(item)),
      slot !== Slot.BAG && move(slot === Slot.MAIN_WEAPON ? "Wield as I" : "Wear", slot),
      slot === Slot.MAIN_WEAPON && move("Wield as II", Slot.SECOND_WEAPON),
      move("Take off", Slot.BAG),
      button("Link in chat", () => this.chat.link(item)),
    ];
    return div("detail", itemRow(this.game, item), div("actions", ...actions));
  }
}

export function itemRow(
  game: Game,
  stack: { templateId: string; quantity: number },
  ...actions: Child[]
): HTMLElement {
  const template = game.template(stack.templateId);
  return row(
    itemIcon(template),
    game.stackName(stack.templateId, stack.quantity),
    template.description,
    ...actions,
  );
}

export function moveItem(game: Game, { itemId, quantity }: items.Item, to: items.Slot): void {
  void game.ask(items.MoveItemRequest, { requestId: requestId(), itemId, quantity, to });
}
