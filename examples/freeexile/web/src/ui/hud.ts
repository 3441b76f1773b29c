/** What is always on the screen round the edges: who and where, quests, the party and warnings. */

import { map_zone, portal } from "@freeexile/client/messages";
import { isAlive, Kind, nearest } from "../components.js";
import type { Controls } from "../control/controls.js";
import type { Targets } from "../control/targets.js";
import type { Game } from "../game.js";
import { byId, div, el, fill, setLevel, setText, toast } from "./dom.js";

const { QuarantineErrorCode: Code } = portal;

const BARRED: Record<number, string> = {
  [Code.QUARANTINE_BOSS_COMBAT_ACTIVE]: "There is no way out while the boss fights",
  [Code.QUARANTINE_SECRET_CHAMBER_ACTIVE]: "The chamber is sealed",
  [Code.QUARANTINE_MAX_PORTALS_EXHAUSTED]: "This map's portals are spent",
};

/** How near a boss is when its health goes to the top of the screen, in metres. */
const BOSS_NEAR = 20;

export class Hud {
  private revision = -1;
  private bars: [player: bigint, bar: HTMLElement][] = [];
  private announced: { zone?: string; level?: number } = {};

  constructor(
    private readonly game: Game,
    private readonly targets: Targets,
    controls: Controls,
  ) {
    const prompt = byId("prompt");
    prompt.addEventListener("click", () => {
      prompt.blur();
      controls.use();
    });
  }

  update(): void {
    const { game } = this;
    const { me, stats } = game.client;
    if (this.revision !== game.revision) this.redraw();
    this.revision = game.revision;
    if (stats.rtt > 0) setText(byId("hud-ping"), `${Math.round(stats.rtt)} ms`);
    const target = this.targets.inReach();
    show("prompt", target && `E · ${target.verb}`);
    const dead = me !== undefined && !isAlive(me);
    document.body.classList.toggle("dead", dead);
    show("quarantine", dead ? "You have fallen, and will rise again" : this.barred());
    for (const [player, bar] of this.bars) {
      const entity = game.entityOf(player);
      setLevel(bar, entity ? entity.hp / entity.maxHp : 0);
    }
    const bosses = game
      .entities(Kind.Monster)
      .filter((it) => isAlive(it) && game.breedOf(it)?.boss);
    const [boss, frame] = [me && nearest(bosses, me, BOSS_NEAR), byId("boss")];
    frame.hidden = !boss;
    if (!boss) return;
    setText(frame.firstElementChild!, game.nameOf(boss));
    setLevel(frame, boss.hp / boss.maxHp);
  }

  private barred(): string | undefined {
    const { quarantine } = this.game;
    if (!quarantine?.ends) return quarantine && BARRED[quarantine.code];
    const seconds = Math.max(0, Math.ceil((quarantine.ends - performance.now()) / 1000));
    return `${BARRED[quarantine.code]} · ${seconds} s`;
  }

  private redraw(): void {
    const { game } = this;
    const zone = game.zone.currentZone;
    const weather = Object.entries(map_zone.ZoneEnvironment).find(
      ([, it]) => it === zone?.environment,
    );
    const harsh = (zone?.environment ?? 0) > map_zone.ZoneEnvironment.NORMAL;
    const note = game.zone.safeHaven ? "safe haven" : harsh && weather?.[0].toLowerCase();
    fill(byId("zone-name"), [zone?.name, el("small", {}, note)]);
    const { points } = game.progress;
    fill(byId("who"), [
      el("b", {}, game.playerName(game.playerId)),
      el("small", {}, `Level ${game.level} · ${game.inventory.gold} gold`),
      points > 0 && el("small", {}, `Meridian points: ${points}`),
    ]);
    const others = game.party.members.filter((player) => player !== game.playerId);
    this.bars = others.map((player) => [player, div("bar", el("i"))]);
    fill(
      byId("party"),
      this.bars.map(([player, bar]) => div("", game.playerName(player), bar)),
    );
    this.track();
    this.announce(zone?.name, game.progress.progress?.level);
  }

  private track(): void {
    const { quests, npcs } = this.game;
    const entries = quests.active.map(({ title, objectives, npcId }) => {
      const lines = objectives.map(({ description, done, needed }) =>
        div(done >= needed ? "done" : "", `${description} ${done}/${needed}`),
      );
      const giver = npcs.npcs.find((it) => it.npcId === npcId)?.name ?? "its giver";
      const finished = objectives.every(({ done, needed }) => done >= needed);
      return div("quest", el("b", {}, title), ...lines, finished && div("", `Return to ${giver}`));
    });
    const hint =
      quests.completedQuestIds.length === 0 &&
      div("quest", "Speak to whoever bears a ! for a quest.");
    fill(byId("tracker"), entries.length ? entries : [npcs.npcs.length > 0 && hint]);
  }

  private announce(zone: string | undefined, level: number | undefined): void {
    const before = this.announced;
    if (zone && zone !== before.zone) toast(zone, "title");
    if (level && before.level && level > before.level) toast(`Level ${level}`, "title");
    this.announced = { zone, level };
  }
}

function show(id: string, text: string | undefined): void {
  const element = byId(id);
  element.hidden = !text;
  setText(element, text ?? "");
}
