/** What any small game needs around its own rules: a login, the keyboard and a canvas. */

import { Client, NetworkState, RefusedError } from "@freeexile/client";

const PIXELS_PER_METRE = 40;

export const client = new Client({ url: location.origin.replace("http", "ws") });

const canvas = document.querySelector("canvas")!;
/** It draws in metres. */
export const pen = canvas.getContext("2d")!;

const held = new Set<string>();

/** Logs in and plays. `draw` is called for each frame, and `act` for each press of Space. */
export function play(draw: () => void, act: () => void): void {
  addEventListener("keydown", (event) => {
    held.add(event.code);
    if (event.code === "Space" && !event.repeat) act();
  });
  addEventListener("keyup", (event) => held.delete(event.code));
  addEventListener("blur", () => held.clear());

  client.on("zone", ({ width, height }) => {
    canvas.width = width * PIXELS_PER_METRE;
    canvas.height = height * PIXELS_PER_METRE;
    pen.scale(PIXELS_PER_METRE, PIXELS_PER_METRE);
  });
  client.on("refused", (error) => show("notice", error.message));
  client.on("state", (state, cause) => {
    if (state === NetworkState.DISCONNECTED) show("notice", `Disconnected: ${cause?.message}`);
    else show("notice", state === NetworkState.AUTHENTICATED ? "" : "Connecting…");
  });
  logIn().catch((error: Error) => show("notice", error.message));

  requestAnimationFrame(function frame() {
    requestAnimationFrame(frame);
    const x = pressed("KeyD", "ArrowRight") - pressed("KeyA", "ArrowLeft");
    const y = pressed("KeyS", "ArrowDown") - pressed("KeyW", "ArrowUp");
    client.steer(x, y);
    client.update();
    pen.clearRect(0, 0, canvas.width, canvas.height);
    draw();
  });
}

export function disc({ x, y }: { x: number; y: number }, radius: number, colour: string): void {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fillStyle = colour;
  pen.fill();
}

/** Sets the text of the page's element with this id. */
export function show(id: string, text: string): void {
  const element = document.getElementById(id)!;
  if (element.textContent !== text) element.textContent = text;
}

/** Each tab is a guest of its own, who outlasts a reload. `localStorage` would keep one for good. */
async function logIn(): Promise<void> {
  client.on("login", (session) => sessionStorage.setItem("token", session.sessionToken));
  const token = sessionStorage.getItem("token");
  try {
    await client.connect(token ? { token } : { guest: true });
  } catch (error) {
    if (!(error instanceof RefusedError && error.code.endsWith("_token"))) throw error;
    await client.connect({ guest: true });
  }
}

function pressed(...codes: string[]): number {
  return Number(codes.some((code) => held.has(code)));
}
