/** What the four services show. A button is greyed as a courtesy: the server decides. */

import { items, progression, quest } from "@freeexile/client/messages";
import { itemIcon } from "../art/icons.js";
import { requestId, type Game } from "../game.js";
import { itemRow, moveItem } from "./bag.js";
import { button, div, row, section, type Child } from "./dom.js";

const { BAG, VAULT } = items.Slot;

export function shop(game: Game, npcId: string): Child[] {
  const { gold } = game.inventory;
  const stock = game.catalogue.shops.find((it) => it.npcId === npcId)?.templateIds ?? [];
  const wares = stock.map((templateId) => {
    const { price } = game.template(templateId);
    const buy = (): unknown =>
      game.ask(items.BuyRequest, { requestId: requestId(), templateId, quantity: 1 });
    return itemRow(game, { templateId, quantity: 1 }, button(`Buy ${price}g`, buy, gold >= price));
  });
  const carried = game.itemsIn(BAG).map((item) => {
    const { sellPrice } = game.template(item.templateId);
    const sell = (): unknown =>
      game.ask(items.SellRequest, { requestId: requestId(), itemId: item.itemId, quantity: 1 });
    const store = button("Store", () => moveItem(game, item, VAULT));
    return itemRow(game, item, button(`Sell ${sellPrice}g`, sell, sellPrice > 0), store);
  });
  const stored = game.itemsIn(VAULT).map((item) =>
    itemRow(
      game,
      item,
      button("Take", () => moveItem(game, item, BAG)),
    ),
  );
  return [
    section(`For sale · you have ${gold} gold`, wares),
    section("Your bag", carried),
    section(`Vault · ${stored.length} of ${game.catalogue.vaultSize}`, stored),
  ];
}

export function forge(game: Game): Child[] {
  const owned = (templateId: string): number =>
    game
      .itemsIn(BAG)
      .reduce((sum, item) => sum + (item.templateId === templateId ? item.quantity : 0), 0);
  const recipes = game.catalogue.recipes.map(({ recipeId, makes, needs, gold }) => {
    const template = game.template(makes);
    const parts = [...needs].map(
      ([id, count]) => `${game.template(id).name} ${owned(id)}/${count}`,
    );
    const ready =
      game.inventory.gold >= gold && [...needs].every(([id, count]) => owned(id) >= count);
    const make = (): unknown => game.ask(items.ForgeRequest, { requestId: requestId(), recipeId });
    const detail = `${template.description}\n${[...parts, `${gold} gold`].join(" · ")}`;
    return row(itemIcon(template), template.name, detail, button("Forge", make, ready));
  });
  return [section(`Forge · you have ${game.inventory.gold} gold`, recipes)];
}

export function meridians(game: Game): Child[] {
  const { points, progress } = game.progress;
  const all = game.meridians.meridians;
  const isOpen = (id: string): boolean => progress?.meridianIds.includes(id) ?? false;
  const rows = all.map(({ meridianId, name, description, requires }) => {
    const missing = all.filter((it) => requires.includes(it.meridianId) && !isOpen(it.meridianId));
    const after = missing.length ? `\nAfter ${missing.map((it) => it.name).join(" and ")}` : "";
    const open = (): unknown => game.ask(progression.OpenMeridianRequest, { meridianId });
    const action = !isOpen(meridianId) && button("Open", open, points > 0 && !after);
    return row(div(isOpen(meridianId) ? "node lit" : "node"), name, description + after, action);
  });
  return [section(`Meridians · ${points} to spend`, rows)];
}

export function questBoard(
  game: Game,
  board: quest.QuestBoard,
  answered: (board: quest.QuestBoard | undefined) => void,
): Child[] {
  // A reward can open more quests than the reply to its turn-in shows.
  const change = async (type: typeof quest.AcceptQuestRequest, questId: string): Promise<void> => {
    if (await game.ask(type, { questId })) answered(await game.ask(quest.AskQuestBoard, {}));
  };
  const list = (
    quests: quest.QuestProgress[],
    label: string,
    type: typeof quest.AcceptQuestRequest,
  ): Child[] =>
    quests.map(({ questId, title, description, rewardGold, rewardExperience, rewardItems }) => {
      const stacks = [...rewardItems].map(([id, quantity]) => game.stackName(id, quantity));
      const reward = [`${rewardGold} gold`, `${rewardExperience} experience`, ...stacks].join(
        " · ",
      );
      const act = button(label, () => change(type, questId));
      return row(undefined, title, `${description}\n${reward}`, act);
    });
  return [
    board.finished.length > 0 &&
      section("Finished", list(board.finished, "Turn in", quest.TurnInQuestRequest)),
    section(
      "Quests",
      list(board.offered, "Accept", quest.AcceptQuestRequest),
      "Nothing more for now.",
    ),
  ];
}
