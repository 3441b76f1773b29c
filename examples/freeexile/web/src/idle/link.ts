/** The envelope's socket: logging in, the heartbeat, and coming back after a drop. */

import { initData } from "./telegram.js";

const GUEST_KEY = "freeexile-idle-guest";
const PING_MS = 5000;
/** A newer login has taken over, or the player is kicked or banned. */
const FINAL: Record<number, [why: string, remedy: string]> = {
  4001: ["The game is open somewhere else.", "Play here"],
  4002: ["You were removed from the game.", "Join again"],
  4003: ["You cannot log in.", "Try again"],
};

export interface Listener {
  received(type: string, payload: unknown): void;
  /** With a `remedy`, it has stopped trying. That names what a reload would do, and is empty if nothing. */
  down(why: string, remedy?: string): void;
}

export class Link {
  private socket?: WebSocket;
  private failures = 0;

  constructor(private readonly listener: Listener) {}

  send(type: string, payload: object = {}): void {
    if (this.socket?.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify({ type, payload }));
  }

  async open(): Promise<void> {
    try {
      const login = await this.logIn();
      if (login) this.dial(login);
    } catch {
      this.retry();
    }
  }

  /** A browser cannot see why a socket was refused, so the login is tried by REST first. */
  private async logIn(): Promise<Record<string, string> | undefined> {
    // Telegram's web client frames the page, where touching storage may throw.
    if (initData) return (await this.post("hero/init", `tma ${initData}`)) && { initData };
    let token = localStorage.getItem(GUEST_KEY);
    if (!token) {
      const response = await this.post("guest", "");
      if (!response) return undefined;
      token = ((await response.json()) as { token: string }).token;
      localStorage.setItem(GUEST_KEY, token);
    }
    return (await this.post("hero/init", `Bearer ${token}`)) && { token };
  }

  private async post(path: string, authorization: string): Promise<Response | undefined> {
    const response = await fetch(`/api/v1/${path}`, { method: "POST", headers: { authorization }, signal: AbortSignal.timeout(20_000) });
    if (response.ok) return response;
    if (response.status !== 401 && response.status !== 403) throw new Error(`status ${response.status}`);
    const { code, message } = (await response.json()) as { code: string; message: string };
    if (response.status !== 401 || path === "guest") {
      this.listener.down(`You cannot log in: ${message || code}.`, "Try again");
    } else if (initData) {
      this.listener.down(`${code === "expired_token" ? "Your login has expired" : "Your login was not accepted"}. Open the game again from Telegram.`, "");
    } else {
      localStorage.removeItem(GUEST_KEY);
      this.listener.down("The server no longer knows this guest.", "Start a new hero");
    }
    return undefined;
  }

  private dial(login: Record<string, string>): void {
    const socket = (this.socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/v1/ws?${new URLSearchParams(login)}`));
    let unanswered = 0;
    const end = (code: number): void => {
      clearInterval(heartbeat);
      socket.onclose = socket.onmessage = null;
      socket.close();
      const final = FINAL[code];
      if (final) this.listener.down(...final);
      else this.retry();
    };
    const heartbeat = setInterval(() => {
      if (unanswered++ >= 2) end(0);
      else if (socket.readyState === WebSocket.OPEN) socket.send("ping");
    }, PING_MS);
    socket.onclose = ({ code }) => end(code);
    socket.onmessage = ({ data }: { data: string }) => {
      unanswered = this.failures = 0;
      if (data === "pong") return;
      const { type, payload } = JSON.parse(data) as { type: string; payload: unknown };
      this.listener.received(type, payload);
    };
  }

  private retry(): void {
    this.listener.down("Reconnecting…");
    setTimeout(() => void this.open(), Math.min(10_000, 1000 * 1.5 ** this.failures++) * (0.5 + Math.random() / 2));
  }
}
