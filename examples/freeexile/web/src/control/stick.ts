/** The stick that appears under a dragged finger, and what that touch is like to the device. */

import type { Biometrics } from "@freeexile/client";
import type { Point } from "../components.js";
import { el } from "../ui/dom.js";

/** In CSS pixels: how far a tap may wander, and how far is full speed. */
const SLOP = 12;
const THROW = 48;

/** How much of a touch's past is measured, in milliseconds. */
const WINDOW = 1000;

interface Sample extends Point {
  time: number;
}

export class Stick {
  /** While a finger is dragged. */
  direction?: Point;
  biometrics?: Partial<Biometrics>;
  private origin?: PointerEvent;
  private samples: Sample[] = [];
  private readonly knob = el("i");
  private readonly base = el("div", { id: "stick", hidden: true }, this.knob);

  constructor(surface: HTMLElement, tapped: (at: Point) => void) {
    document.body.append(this.base);
    surface.addEventListener("pointerdown", (event) => {
      if (event.pointerType !== "mouse") this.origin ??= event;
    });
    surface.addEventListener("pointermove", (event) => this.moved(event));
    for (const name of ["pointerup", "pointercancel"] as const) {
      surface.addEventListener(name, (event) => {
        if (event.pointerId !== this.origin?.pointerId) return;
        if (!this.direction && name === "pointerup") tapped(event);
        this.origin = this.direction = this.biometrics = undefined;
        this.samples = [];
        this.base.hidden = true;
      });
    }
  }

  private moved(event: PointerEvent): void {
    const { origin } = this;
    if (event.pointerId !== origin?.pointerId) return;
    const [x, y] = [event.x - origin.x, event.y - origin.y];
    if (!this.direction && Math.hypot(x, y) < SLOP) return;
    const length = Math.max(THROW, Math.hypot(x, y));
    this.direction = { x: x / length, y: y / length };
    this.base.hidden = false;
    this.base.style.translate = `${origin.x}px ${origin.y}px`;
    this.knob.style.translate = `${this.direction.x * THROW}px ${this.direction.y * THROW}px`;
    this.samples = this.samples.filter(({ time }) => time > event.timeStamp - WINDOW);
    this.samples.push({ x: event.x, y: event.y, time: event.timeStamp });
    this.biometrics = {
      majorRadius: Math.max(event.width, event.height) / 2,
      force: event.pressure,
      // The protocol names only Apple's devices, so any phone is a 1 and any tablet a 2.
      deviceType: Math.min(screen.width, screen.height) < 600 ? 1 : 2,
      ...wobble(this.samples),
    };
  }
}

/** How much a path turns at each sample, and how often it changes the side that it turns to. */
function wobble(samples: Sample[]): Pick<Biometrics, "microTremorHz" | "trajectoryCurvature"> {
  const turns = samples.slice(2).map((c, at) => {
    const [a, b] = [samples[at]!, samples[at + 1]!];
    const [ux, uy, vx, vy] = [b.x - a.x, b.y - a.y, c.x - b.x, c.y - b.y];
    return Math.atan2(ux * vy - uy * vx, ux * vx + uy * vy);
  });
  const reversals = turns.filter((turn, at) => turn * (turns[at - 1] ?? 0) < 0).length;
  const seconds = (samples.at(-1)!.time - samples[0]!.time) / 1000;
  return {
    microTremorHz: seconds > 0 ? reversals / 2 / seconds : 0,
    trajectoryCurvature: turns.reduce((sum, turn) => sum + Math.abs(turn) / turns.length, 0),
  };
}
