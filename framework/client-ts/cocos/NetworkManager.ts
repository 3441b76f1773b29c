/** Owns the one client, on a node that outlives scenes. */

import { Client, type Login } from "@freeexile/client";
import { _decorator, Component, director } from "cc";

const { ccclass, executionOrder, property } = _decorator;

@ccclass("NetworkManager")
@executionOrder(-1)
export class NetworkManager extends Component {
  static instance?: NetworkManager;
  @property serverUrl = "ws://127.0.0.1:8080";
  /** Set it before `start`. */
  login: Login = { guest: true };
  client?: Client;

  get currentPingMs(): number {
    return Math.ceil(this.client?.stats.rtt ?? 0);
  }

  onLoad(): void {
    if (NetworkManager.instance) return void this.node.destroy();
    NetworkManager.instance = this;
    director.addPersistRootNode(this.node);
    this.client = new Client({ url: this.serverUrl });
  }

  start(): void {
    this.client?.connect(this.login).catch(console.error);
  }

  /** Late, so that this frame's steering counts, and before the components that draw. */
  lateUpdate(): void {
    this.client?.update();
  }

  onDestroy(): void {
    this.client?.close();
    if (NetworkManager.instance === this) NetworkManager.instance = undefined;
  }
}
