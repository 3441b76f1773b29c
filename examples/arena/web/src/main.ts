/** The arena's picture, its scoreboard and the shove. */

import { arena } from "./generated/index.js";
import { client, disc, pen, play, show } from "./shell.js";

// ANCHOR: components
interface Team {
  side: 0 | 1;
}

interface Match {
  phase: number;
  scores: [red: number, blue: number];
  /** Nanoseconds since the Unix epoch. */
  ends: bigint;
  radius: number;
}
// ANCHOR_END: components

const [WAITING, PLAYING] = [0, 1];
const COLOURS = ["#f87171", "#60a5fa"] as const;

// ANCHOR: draw
play(draw, () => client.send(arena.Shove, {}));
client.onMessage(arena.Shoved, ({ rivals }) => show("notice", rivals ? "Shoved!" : "Missed"));

function draw(): void {
  drawWalls(client.zone?.walls ?? []);
  for (const entity of client.world.entities.values()) {
    const match = entity.component<Match>("arena.Match");
    if (!match) continue;
    disc(entity, match.radius, "#3f3a22");
    show("red", `${match.scores[0]}`);
    show("blue", `${match.scores[1]}`);
    show("clock", clock(match));
  }
  for (const entity of client.world.entities.values()) {
    const team = entity.component<Team>("arena.Team");
    if (!team) continue;
    if (entity === client.me) disc(entity, 0.62, "white");
    disc(entity, 0.5, COLOURS[team.side]);
  }
}

function clock({ phase, ends, scores: [red, blue] }: Match): string {
  if (phase === WAITING) return "Waiting for a rival";
  if (phase !== PLAYING) return red === blue ? "A draw" : `${red > blue ? "Red" : "Blue"} wins`;
  const left = Math.max(0, Math.ceil((Number(ends / 1_000_000n) - client.serverNow()) / 1000));
  return `${Math.floor(left / 60)}:${`${left % 60}`.padStart(2, "0")}`;
}
// ANCHOR_END: draw

function drawWalls(corners: number[]): void {
  pen.fillStyle = "#475569";
  for (let at = 0; at < corners.length; at += 4) {
    const [left = 0, top = 0, right = 0, bottom = 0] = corners.slice(at, at + 4);
    pen.fillRect(left, top, right - left, bottom - top);
  }
}
