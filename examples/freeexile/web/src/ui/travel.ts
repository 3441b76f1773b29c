/** Waypoints and town portals. */

import { map_zone, portal } from "@freeexile/client/messages";
import type { Game } from "../game.js";
import { button, div, row, section, toast } from "./dom.js";
import { Panel } from "./panel.js";

export class Travel {
  private readonly panel = new Panel("waypoints", "left");

  constructor(private readonly game: Game) {
    game.client.on("zone", () => this.panel.close());
  }

  open(): void {
    const { game } = this;
    const line = ({ waypointId, name, zoneId }: map_zone.WaypointData): HTMLElement => {
      const go = async (): Promise<void> => {
        if (await game.ask(map_zone.WaypointTeleportRequest, { waypointId })) this.panel.close();
      };
      const here = zoneId === game.zone.currentZone?.zoneId;
      return row(div("node lit"), name, here ? "In this zone" : "", button("Travel", go));
    };
    this.panel.open("Waypoints", () => [
      section("Unlocked", game.zone.unlockedWaypoints.map(line)),
    ]);
  }

  async openTownPortal(): Promise<void> {
    const reply = await this.game.ask(portal.OpenTownPortalRequest, {});
    if (reply) toast(`A portal opens. Charges left: ${reply.remainingCharges}`);
  }
}
