/** Steers the player, and keeps its node at their predicted position. */

import { _decorator, Component } from "cc";
import { NetworkManager } from "./NetworkManager";

const { ccclass, property } = _decorator;

@ccclass("PredictionController")
export class PredictionController extends Component {
  @property unitsPerMetre = 32;

  steer(x: number, y: number): void {
    NetworkManager.instance?.client?.steer(x, y);
  }

  lateUpdate(): void {
    const me = NetworkManager.instance?.client?.me;
    if (me) this.node.setPosition(me.x * this.unitsPerMetre, me.y * this.unitsPerMetre);
  }

  onDisable(): void {
    this.steer(0, 0);
  }
}
