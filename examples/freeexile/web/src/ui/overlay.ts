/** The network overlay: bytes, corrections and the area of interest. */

import { distance } from "../components.js";
import type { Game } from "../game.js";
import { byId, setText } from "./dom.js";

export class Overlay {
  private readonly element = byId("overlay");
  private sample = { time: performance.now(), bytesIn: 0, bytesOut: 0, frames: 0 };
  private rates = { down: 0, up: 0, frames: 0 };

  constructor(private readonly game: Game) {}

  /** While it is shown, how far off the farthest entity is. The server does not send its radius. */
  get interest(): number | undefined {
    const { me, world } = this.game.client;
    if (this.element.hidden || !me) return undefined;
    return Math.max(...[...world.entities.values()].map((entity) => distance(entity, me)));
  }

  toggle(): void {
    this.element.hidden = !this.element.hidden;
  }

  update(): void {
    const { stats, world } = this.game.client;
    const { bytesIn, bytesOut, corrections } = stats;
    const [time, before] = [performance.now(), this.sample];
    const seconds = (time - before.time) / 1000;
    before.frames++;
    if (seconds >= 1) {
      const [down, up] = [
        (bytesIn - before.bytesIn) / seconds,
        (bytesOut - before.bytesOut) / seconds,
      ];
      this.rates = { down, up, frames: before.frames / seconds };
      this.sample = { time, bytesIn, bytesOut, frames: 0 };
    }
    if (this.element.hidden) return;
    const lines = [
      `tick        ${world.tick}, ${this.rates.frames.toFixed(0)} frames/s`,
      `down        ${this.rates.down.toFixed(0)} B/s, ${bytesIn} B`,
      `up          ${this.rates.up.toFixed(0)} B/s, ${bytesOut} B`,
      `inputs      ${stats.unacknowledged} unacknowledged`,
      `corrections ${corrections.soft} soft, ${corrections.hard} hard, last ${corrections.last.toFixed(2)} m`,
      `interest    ${world.entities.size} entities within ${this.interest?.toFixed(0) ?? 0} m`,
    ];
    setText(this.element, lines.join("\n"));
  }
}
