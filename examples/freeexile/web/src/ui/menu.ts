/** The buttons and keys that open windows, and the list of controls. */

import type { Controls } from "../control/controls.js";
import type { Bag } from "./bag.js";
import type { Chat } from "./chat.js";
import { button, byId, div, el, type Child } from "./dom.js";
import type { Minimap } from "./minimap.js";
import type { Overlay } from "./overlay.js";
import { Panel } from "./panel.js";
import type { People } from "./people.js";

interface Parts {
  bag: Bag;
  people: People;
  chat: Chat;
  minimap: Minimap;
  overlay: Overlay;
}

const HELP = [
  ["W A S D, arrows", "Move"],
  ["Click or tap", "Walk, attack, talk, pick up or enter"],
  ["Drag a finger", "Move"],
  ["1 to 9", "Use a skill, at the pointer or the nearest monster"],
  ["Right click", "Use the second skill"],
  ["Space", "Dodge"],
  ["E", "Use what is in reach"],
  ["Q, X, T", "Drink, swap weapons, open a town portal"],
  ["Enter", "Chat"],
  ["Escape", "Close windows"],
];

export function menu(controls: Controls, { bag, people, chat, minimap, overlay }: Parts): void {
  const help = new Panel("help", "right");
  const lines = (): Child[] => HELP.map(([keys, what]) => div("row", el("kbd", {}, keys), what));
  const entries: [key: string, label: string, action: () => void][] = [
    ["I", "Inventory", () => bag.toggle()],
    ["P", "People", () => people.toggle()],
    ["M", "Map", () => minimap.toggle()],
    ["N", "Network", () => overlay.toggle()],
    ["H", "Help", () => help.toggle("Controls", lines)],
  ];
  for (const [key, label, action] of entries) {
    controls.bind(`Key${key}`, action);
    byId("menu").append(button([el("kbd", {}, key), label], action));
  }
  controls.bind("Enter", () => chat.focus());
  controls.bind("Escape", () => Panel.dismissAll());
}
