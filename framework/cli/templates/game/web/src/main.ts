/** The game's picture and its one action. */

import { game } from "./generated/index.js";
import { client, disc, play, show } from "./shell.js";

const GEM = 2;

client.onMessage(game.Purse, showGems);
client.onMessage(game.Collected, showGems);
play(draw, () => client.send(game.Collect, {}));

function showGems({ gems }: { gems: number }): void {
  show("score", `Gems: ${gems}`);
  show("notice", "");
}

function draw(): void {
  for (const entity of client.world.entities.values()) {
    if (entity.kind === GEM) disc(entity, 0.25, "#5eead4");
    else disc(entity, 0.5, entity === client.me ? "#fbbf24" : "#94a3b8");
  }
}
