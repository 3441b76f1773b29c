/** Keeps its node at another entity's interpolated position. */

import { _decorator, Component } from "cc";
import { NetworkManager } from "./NetworkManager";

const { ccclass, property } = _decorator;

@ccclass("RemoteEntityInterpolation")
export class RemoteEntityInterpolation extends Component {
  @property unitsPerMetre = 32;
  /** Set it from the world's `enter` event. */
  entityId = 0;

  lateUpdate(): void {
    const it = NetworkManager.instance?.client?.world.entities.get(this.entityId);
    if (it) this.node.setPosition(it.x * this.unitsPerMetre, it.y * this.unitsPerMetre);
  }
}
