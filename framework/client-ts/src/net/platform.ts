/** All that the client asks of its surroundings: a socket and a clock. Tests replace both. */

/** The part of the standard `WebSocket` that is used. The `ws` package has it too. */
export interface Socket {
  binaryType: string;
  onopen: ((event: never) => void) | null;
  onmessage: ((event: never) => void) | null;
  onerror: ((event: never) => void) | null;
  onclose: ((event: never) => void) | null;
  send(data: ArrayBuffer): void;
  close(code?: number): void;
}

/** Time in milliseconds. */
export interface Clock {
  /** It starts anywhere, and never goes back. */
  now(): number;
  /** Calls `task` once, later. Gives the function that cancels that. */
  after(delay: number, task: () => void): () => void;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  after(delay, task) {
    const timer = setTimeout(task, delay);
    return () => clearTimeout(timer);
  },
};

export function systemSocket(url: string): Socket {
  if (typeof WebSocket === "undefined") {
    throw new TypeError("there is no global WebSocket: pass `socket: (url) => new WebSocket(url)`");
  }
  return new WebSocket(url);
}
