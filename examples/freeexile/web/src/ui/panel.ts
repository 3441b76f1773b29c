/** A window over the game. Each side of the screen holds one at a time. */

import { button, byId, div, el, fill, type Child } from "./dom.js";

type Side = "left" | "right";

export class Panel {
  private static readonly shown = new Map<Side, Panel>();
  private static revision = 0;
  private readonly heading = el("h2");
  private readonly body = div("body");
  private readonly frame: HTMLElement;
  private content: () => Child[] = () => [];

  /** `dismissed` is called when anything but its own `close` takes it away. */
  constructor(
    id: string,
    private readonly side: Side,
    private readonly dismissed?: () => void,
  ) {
    const cross = Object.assign(
      button("×", () => this.dismiss()),
      { ariaLabel: "Close" },
    );
    this.frame = el(
      "div",
      { id, className: `panel ${side}` },
      el("header", {}, this.heading, cross),
      this.body,
    );
  }

  /** Draws the open ones again, if the game has changed since the last call. */
  static refresh(revision: number): void {
    if (revision === Panel.revision) return;
    Panel.revision = revision;
    Panel.shown.forEach((panel) => panel.redraw());
  }

  static dismissAll(): void {
    Panel.shown.forEach((panel) => panel.dismiss());
  }

  get isOpen(): boolean {
    return Panel.shown.get(this.side) === this;
  }

  open(title: string, content: () => Child[]): void {
    if (!this.isOpen) {
      Panel.shown.get(this.side)?.dismiss();
      Panel.shown.set(this.side, this);
      byId("panels").append(this.frame);
    }
    this.heading.textContent = title;
    this.content = content;
    this.redraw();
  }

  toggle(title: string, content: () => Child[]): void {
    if (this.isOpen) this.dismiss();
    else this.open(title, content);
  }

  redraw(): void {
    const focused = document.activeElement;
    fill(this.body, this.content());
    // A field that is kept from one drawing to the next should not lose its typist.
    if (focused instanceof HTMLInputElement && this.body.contains(focused)) focused.focus();
  }

  close(): void {
    if (!this.isOpen) return;
    Panel.shown.delete(this.side);
    this.frame.remove();
  }

  private dismiss(): void {
    this.close();
    this.dismissed?.();
  }
}
