/** Joins the parts of the page, and runs the frame: input, then the SDK, then drawing. */

import { Client } from "@freeexile/client";
import { Controls } from "./control/controls.js";
import { Fighter } from "./control/fighter.js";
import { Pilot } from "./control/pilot.js";
import { Targets } from "./control/targets.js";
import { Game } from "./game.js";
import { logIn } from "./login.js";
import "./style/hud.css";
import "./style/panels.css";
import { Bag } from "./ui/bag.js";
import { Belt } from "./ui/belt.js";
import { Chat } from "./ui/chat.js";
import { Dialogue } from "./ui/dialogue.js";
import { byId } from "./ui/dom.js";
import { Hud } from "./ui/hud.js";
import { menu } from "./ui/menu.js";
import { Minimap } from "./ui/minimap.js";
import { Overlay } from "./ui/overlay.js";
import { Panel } from "./ui/panel.js";
import { People } from "./ui/people.js";
import { Trade } from "./ui/trade.js";
import { Travel } from "./ui/travel.js";
import { Stage } from "./view/stage.js";

const client = new Client({ url: location.origin.replace(/^http/, "ws") });
const game = new Game(client);
const chat = new Chat(game);
const trade = new Trade(game);
const people = new People(game, chat, trade);
const dialogue = new Dialogue(game);
const travel = new Travel(game);
const bag = new Bag(game, chat);
const targets = new Targets(game, { dialogue, travel, people });
const fighter = new Fighter(game);
const pilot = new Pilot(game, fighter);
const stage = await Stage.create(game, targets).catch((error: unknown) => {
  byId("curtain").textContent = "This browser cannot draw the game.";
  throw error;
});
const overlay = new Overlay(game);
const minimap = new Minimap(game, pilot, overlay);
const controls = new Controls(game, stage, targets, pilot, fighter);
const belt = new Belt(game, controls, fighter, bag, travel);
const hud = new Hud(game, targets, controls);
menu(controls, { bag, people, chat, minimap, overlay });

stage.onFrame((seconds) => {
  controls.steer(seconds);
  client.update();
  stage.draw(pilot.destination);
  for (const part of [dialogue, belt, hud, minimap, overlay]) part.update();
  Panel.refresh(game.revision);
});
logIn(client);

// For the browser's console, and for tests.
Object.assign(window, { freeexile: { client, game, stage, targets, pilot } });
