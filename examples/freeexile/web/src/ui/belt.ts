/** The bottom of the screen: health, energy, experience, and a button for each thing to do. */

import { items } from "@freeexile/client/messages";
import { glyphIcon, itemIcon, skillIcon } from "../art/icons.js";
import { afflictionOf, energyOf } from "../components.js";
import type { Controls } from "../control/controls.js";
import type { Fighter } from "../control/fighter.js";
import type { Game } from "../game.js";
import type { Bag } from "./bag.js";
import { byId, el, fill, setLevel, setText } from "./dom.js";
import type { Travel } from "./travel.js";

interface Slot {
  code: string;
  title: string;
  icon: HTMLElement;
  act(): void;
  note?: string;
  cooling?(): number;
  usable?(): boolean;
}

export class Belt {
  private slots: [Slot, HTMLElement][] = [];
  private drawn = "";

  constructor(
    private readonly game: Game,
    private readonly controls: Controls,
    private readonly fighter: Fighter,
    private readonly bag: Bag,
    private readonly travel: Travel,
  ) {}

  update(): void {
    const { client, progress, skills, revision } = this.game;
    const state = `${revision} ${this.fighter.weaponSet}`;
    if (state !== this.drawn) this.rebuild();
    this.drawn = state;
    for (const [slot, element] of this.slots) {
      setLevel(element, slot.cooling?.() ?? 0);
      element.classList.toggle("spent", slot.usable?.() === false);
    }
    const energy = energyOf(client.me);
    orb("health", client.me?.hp ?? 0, client.me?.maxHp ?? 0);
    orb("energy", energy?.current ?? 0, energy?.max ?? 0);
    const needed = Number(progress.experienceNeeded);
    setLevel(byId("experience"), needed ? Number(progress.progress?.experience) / needed : 1);
    const bits = afflictionOf(client.me)?.statuses ?? 0;
    setText(byId("statuses"), skills.statuses.filter((_, bit) => bits & (1 << bit)).join(" · "));
  }

  private rebuild(): void {
    const slots = this.game.skills.skills.length
      ? [...this.skillSlots(), ...this.otherSlots()]
      : [];
    this.slots = slots.map((slot) => {
      const key = el("kbd", {}, slot.code.replace(/^(Key|Digit)/, ""));
      const made = el(
        "button",
        { className: "cell", title: slot.title },
        slot.icon,
        key,
        el("span", {}, slot.note),
      );
      // A second finger makes no click while the first is on the stick.
      made.addEventListener("pointerdown", (event) => {
        event.preventDefault();
        slot.act();
      });
      this.controls.bind(slot.code, slot.act);
      return [slot, made];
    });
    fill(
      byId("skills"),
      this.slots.map(([, element]) => element),
    );
  }

  private skillSlots(): Slot[] {
    const { game } = this;
    return game.skills.skills.map((skill, at) => ({
      code: `Digit${at + 1}`,
      title: `${skill.name}\n${skill.cost} energy, ${skill.range} m${skill.weapon && `, needs a ${skill.weapon}`}`,
      icon: skillIcon(skill),
      note: game.level < skill.minLevel ? `Lv ${skill.minLevel}` : undefined,
      act: () => this.controls.cast(skill),
      cooling: () => this.fighter.cooling(skill),
      usable: () =>
        game.level >= skill.minLevel && (energyOf(game.client.me)?.current ?? 0) >= skill.cost,
    }));
  }

  private otherSlots(): Slot[] {
    const { game, fighter, bag } = this;
    const first = fighter.weaponSet === 1;
    const [weapon] = game.itemsIn(first ? items.Slot.MAIN_WEAPON : items.Slot.SECOND_WEAPON);
    return [
      {
        code: "Space",
        title: "Dodge",
        icon: glyphIcon("dodge", "#bfe6ff"),
        act: () => this.controls.dodge(),
        cooling: () => fighter.dodgeCooling(),
      },
      {
        code: "KeyX",
        title: "Swap weapons",
        icon: weapon ? itemIcon(game.template(weapon.templateId)) : glyphIcon("swap", "#d8cdb4"),
        note: first ? "I" : "II",
        act: () => fighter.swap(),
      },
      {
        code: "KeyQ",
        title: "Drink",
        icon: glyphIcon("flask", "#e2524a"),
        note: String(bag.remedy?.quantity ?? 0),
        act: () => bag.use(bag.remedy),
      },
      {
        code: "KeyT",
        title: "Open a town portal",
        icon: glyphIcon("portal", "#62b4ff"),
        act: () => void this.travel.openTownPortal(),
        usable: () => !game.quarantine && !game.zone.safeHaven,
      },
    ];
  }
}

function orb(id: string, now: number, most: number): void {
  const element = byId(id);
  setLevel(element, now / most);
  setText(element.lastElementChild!, most ? `${now}/${most}` : "");
}
