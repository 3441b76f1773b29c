/** The idle page. It works nothing out: every number that it shows is the last that it was sent. */

import "./idle.css";
import { Link } from "./link.js";
import type { Events, Hero } from "./messages.js";
import { tell } from "./telegram.js";

const LOG_LINES = 8;
/** How long the hero is shown walking after the server would allow the next fight. */
const STROLL_MS = 800;

let hero: Hero | undefined;
/** What to add to this device's clock to get the server's. */
let skew = 0;
let nextFight: number | undefined;

const on: { [T in keyof Events]: (payload: Events[T], hero: Hero) => void } = {
  hero_state(state) {
    hero = state;
    skew = Date.parse(state.serverTime) - Date.now();
    part("veil").hidden = true;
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
    part(source === "hero" ? "enemy" : "hero").firstElementChild?.append(number);
    setTimeout(() => number.remove(), 1000);
    if (isCrit && hero.preferences.haptics) tell("web_app_trigger_haptic_feedback", { type: "impact", impact_style: "heavy" });
  },
  debuff_applied: (debuff, hero) => hero.debuffs.push(debuff),
  hero_died({ killedBy }) {
    log(`Killed by ${killedBy}.`);
    link.send("get_hero");
  },
  combat_end({ xpGained, goldGained, loot }) {
    const found = loot.filter((it) => it.itemType !== "gold").map((it) => `, ${it.rarity} ${it.itemType}`);
    log(`Victory: ${xpGained} XP, ${goldGained} gold${found.join("")}.`);
    link.send("get_hero");
  },
  level_up: ({ newLevel }) => log(`You have reached level ${newLevel}.`),
  offline_report({ durationMs, victories, xpGained, goldGained, killedBy }) {
    const end = killedBy ? ` Then ${killedBy} killed you.` : "";
    log(`While you were away: ${victories} won in ${Math.ceil(durationMs / 60_000)} min, ${xpGained} XP, ${goldGained} gold.${end}`);
  },
  leaderboard: ({ heroes }) => part("ranks").replaceChildren(...heroes.map((it) => make("li", `${it.name}, level ${it.level}`))),
  error({ code, message }) {
    log(`Refused: ${message || code}.`);
    setTimeout(() => link.send("get_hero"), 1000);
  },
};

const link = new Link({
  received(type, payload) {
    const handler = on[type as keyof Events] as ((payload: unknown, hero?: Hero) => void) | undefined;
    if (hero || type === "hero_state") handler?.(payload, hero);
    draw();
  },
  down(why, final) {
    part("veil").hidden = false;
    part("status").textContent = why;
    part("resume").hidden = !final;
  },
});

function draw(): void {
  if (!hero) return;
  const { enemy, weapon, armor, state, gold } = hero;
  const effects = [...hero.buffs, ...hero.debuffs].filter((it) => left(it.expiresAt) > 0);
  const gear = Object.entries({ weapon, armor }).flatMap(([slot, it]) => (it ? [`${it.rarity} ${slot} +${it.power}`] : []));
  const texts = {
    name: hero.name,
    level: hero.level,
    gold: gold.toLocaleString(),
    effects: effects.map((it) => `${"buffType" in it ? it.buffType : it.debuffType} ${seconds(it.expiresAt)}`).join(", "),
    "enemy-name": enemy ? `${enemy.isElite ? "Elite " : ""}${enemy.name}` : "",
    stats: [`attack ${hero.attack}`, `defence ${hero.defense}`, `${hero.speed} blows a second`, ...gear].join(" · "),
  };
  for (const [id, text] of Object.entries(texts)) part(id).textContent = String(text);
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
    const note = cooling ? seconds(readyAt) : `${cost} gold`;
    if (button.textContent !== buffType + note) button.replaceChildren(buffType, make("small", note));
    button.disabled = cooling || cost > gold || state === "dead";
    button.onclick = () => link.send("activate_buff", { buffType });
  });
}

function bar(label: string, fill: string, value: number, most: number): void {
  part(label).textContent = `${value.toLocaleString()} / ${most.toLocaleString()}`;
  part(fill).style.width = `${Math.min(100, (100 * value) / most)}%`;
}

function log(line: string): void {
  part("log").prepend(make("li", line));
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
part("board").ontoggle = () => link.send("get_leaderboard");
part("resume").onclick = () => location.reload();
setInterval(draw, 250);
tell("web_app_ready");
tell("web_app_expand");
void link.open();
