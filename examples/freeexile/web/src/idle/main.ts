/** The idle page. It works nothing out: every number that it shows is the last that it was sent. */

import "./idle.css";
import { Link } from "./link.js";
import type { Events, Hero } from "./messages.js";
import { tell } from "./telegram.js";

const LOG_LINES = 8;
/** How long the hero is shown walking after the server would allow the next fight. */
const STROLL_MS = 800;
/** Where on a figure its hurts are shown, in turn, so that two close together can both be read. */
const HIT_LANES = [20, 45, 70];
const CAPTIONS: Record<string, string> = { walking: "Looking for a fight…", dead: "You have fallen" };

let hero: Hero | undefined;
/** What to add to this device's clock to get the server's. */
let skew = 0;
let hits = 0;
let nextFight: number | undefined;

const on: { [T in keyof Events]: (payload: Events[T], hero: Hero) => void } = {
  hero_state(state) {
    hero = state;
    skew = Date.parse(state.serverTime) - Date.now();
    part("veil").hidden = true;
    part("game").hidden = part("game").inert = false;
    clearTimeout(nextFight);
    const wait = Math.max(0, left(state.nextEncounterAt)) + STROLL_MS;
    if (state.state === "walking") nextFight = setTimeout(() => link.send("request_encounter"), wait);
  },
  combat_start({ enemy, heroHp, heroMaxHp }, hero) {
    clearTimeout(nextFight);
    Object.assign(hero, { state: "fighting", enemy, hp: heroHp, maxHp: heroMaxHp });
  },
  attack({ source, damage, isCrit, heroHp, enemyHp }, hero) {
    hero.hp = heroHp;
    if (hero.enemy) hero.enemy.hp = enemyHp;
    const number = make("span", `−${damage}`, isCrit ? "hit critical" : "hit");
    number.style.left = `${HIT_LANES[hits++ % HIT_LANES.length]}%`;
    part(source === "hero" ? "enemy" : "hero").firstElementChild?.append(number);
    setTimeout(() => number.remove(), 1000);
    if (!matchMedia("(prefers-reduced-motion)").matches) {
      part(source === "hero" ? "hero" : "enemy").querySelector("svg")?.animate({ translate: ["0", source === "hero" ? "1rem" : "-1rem", "0"] }, 220);
    }
    if (isCrit && hero.preferences.haptics) tell("web_app_trigger_haptic_feedback", { type: "impact", impact_style: "heavy" });
  },
  debuff_applied: (debuff, hero) => hero.debuffs.push(debuff),
  hero_died({ killedBy }) {
    log(`Killed by ${killedBy}.`, "bad");
    link.send("get_hero");
  },
  combat_end({ xpGained, goldGained, loot }) {
    const found = loot.filter((it) => it.itemType !== "gold").map((it) => `, ${it.rarity} ${it.itemType.replace("armor", "armour")}`);
    log(`Victory: ${xpGained} XP, ${goldGained} gold${found.join("")}.`);
    link.send("get_hero");
  },
  level_up: ({ newLevel }) => log(`You have reached level ${newLevel}.`, "good"),
  offline_report({ durationMs, victories, xpGained, goldGained, killedBy }) {
    const end = killedBy ? ` Then ${killedBy} killed you.` : "";
    const minutes = Math.max(1, Math.ceil(durationMs / 60_000));
    const time = minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
    log(`While you were away: ${victories} won in ${time}, ${xpGained.toLocaleString()} XP, ${goldGained.toLocaleString()} gold.${end}`, "good");
  },
  leaderboard({ heroes }) {
    part("ranks").replaceChildren();
    for (const { name, level } of heroes) part("ranks").appendChild(make("li", "")).append(make("bdi", name), make("small", `level ${level}`));
  },
  error({ code, message }) {
    log(`Refused: ${message || code}.`, "bad");
    setTimeout(() => link.send("get_hero"), 1000);
  },
};

const link = new Link({
  received(type, payload) {
    const handler = on[type as keyof Events] as ((payload: unknown, hero?: Hero) => void) | undefined;
    if (hero || type === "hero_state") handler?.(payload, hero);
    draw();
  },
  down(why, remedy) {
    clearTimeout(nextFight);
    part("game").inert = true;
    part("veil").hidden = false;
    part("status").textContent = why;
    part("spinner").hidden = remedy !== undefined;
    Object.assign(part("resume"), { hidden: !remedy, textContent: remedy });
  },
});

function draw(): void {
  if (!hero) return;
  const { enemy, weapon, armor, state, gold } = hero;
  const texts = {
    name: hero.name,
    level: hero.level,
    gold,
    caption: CAPTIONS[state] ?? "",
    "enemy-name": enemy ? `${enemy.isElite ? "Elite " : ""}${enemy.name}` : "",
    attack: hero.attack,
    defence: hero.defense,
    speed: hero.speed,
  };
  for (const [id, text] of Object.entries(texts)) part(id).textContent = text.toLocaleString();
  for (const [slot, it] of Object.entries({ weapon, armor })) {
    Object.assign(part(slot), { textContent: it ? `${it.rarity} +${it.power.toLocaleString()}` : "none", className: it?.rarity ?? "none" });
  }
  // An effect that is renewed replaces the one before it.
  const effects = new Map([...hero.buffs, ...hero.debuffs].map((it) => ["buffType" in it ? it.buffType : it.debuffType, it]));
  const lasting = [...effects].filter(([, it]) => left(it.expiresAt) > 0);
  part("effects").replaceChildren(...lasting.map(([name, it]) => make("li", `${name} ${seconds(it.expiresAt)}`, "buffType" in it ? "good" : "bad")));
  bar("xp", "xp-bar", hero.xp, hero.xpToNext);
  bar("hp", "hp-bar", hero.hp, hero.maxHp);
  bar("enemy-hp", "enemy-bar", enemy?.hp ?? 0, enemy?.maxHp ?? 1);
  part("field").dataset.state = state;
  part("enemy").classList.toggle("elite", enemy?.isElite ?? false);
  part("enemy").style.setProperty("--hue", String([...(enemy?.enemyType ?? "")].reduce((sum, it) => sum + it.charCodeAt(0) * 47, 0)));
  part("revive").hidden = state !== "dead";

  // The buttons are kept, since one that is replaced under a finger is not pressed.
  const buttons = part("buffs");
  while (buttons.children.length > hero.buffOffers.length) buttons.lastChild?.remove();
  hero.buffOffers.forEach(({ buffType, cost, readyAt }, at) => {
    const button = (buttons.children[at] ?? buttons.appendChild(make("button", ""))) as HTMLButtonElement;
    const cooling = readyAt !== null && left(readyAt) > 0;
    const note = cooling ? `in ${seconds(readyAt)}` : `${cost.toLocaleString()} gold`;
    if (button.textContent !== buffType + note) button.replaceChildren(buffType, make("small", note));
    button.disabled = cooling || cost > gold || state === "dead";
    button.onclick = () => link.send("activate_buff", { buffType });
  });
}

function bar(label: string, fill: string, value: number, most: number): void {
  part(label).textContent = `${value.toLocaleString()} / ${most.toLocaleString()}`;
  part(fill).style.width = `${Math.min(100, (100 * value) / most)}%`;
}

function log(line: string, tone = ""): void {
  part("log").prepend(make("li", line, tone));
  part("log").children[LOG_LINES]?.remove();
}

function left(time: string): number {
  return Date.parse(time) - Date.now() - skew;
}

function seconds(time: string): string {
  return `${Math.ceil(left(time) / 1000)} s`;
}

function make(tag: string, textContent: string, className = ""): HTMLElement {
  return Object.assign(document.createElement(tag), { textContent, className });
}

function part(id: string): HTMLElement {
  return document.getElementById(id) as HTMLElement;
}

part("revive").onclick = () => link.send("request_revive");
part("board").ontoggle = () => part("board").hasAttribute("open") && link.send("get_leaderboard");
part("resume").onclick = () => location.reload();
setInterval(draw, 250);
tell("web_app_ready");
tell("web_app_expand");
void link.open();
