/** The admin API, and what the console reads of its answers. */

import type { Histogram } from "./plots.js";

export interface Stats {
  ready: boolean;
  storage_error: string | null;
  stalled: string | null;
  players: number;
  instances: number;
  ticks: number;
  dropped_ticks: number;
  bytes_out: number;
  store_queue: number;
  shards: { entities: number; tick_micros: Histogram }[];
  plugins: Record<string, { nanos: number; fuel: number } | undefined>;
}
export interface Plugin { name: string; version?: string; state: string; faults?: number; permissions: Record<string, boolean> | null }
export interface Player { id: number; name: string; account: string; zone: string; key: string }
export interface Instance { id: number; zone: string; key: string; players: number }
export interface Node { node: number; urls: (string | null)[]; release: string; players: number; instances: number; draining: boolean }
export interface Cluster { node: number | null; nodes: Node[]; disagreements: string[] }
export interface Command { name: string; fields: unknown }
export interface Audited { time: string; from: string; action: string; fields: object; failed?: string }

/** The most players or instances in one answer. */
export const PAGE = 1000;
const TOKEN_KEY = "freeexile-admin-token";
const VIEW_TIMEOUT_MS = 5000;

/** Only one that the server has accepted is kept, and only for as long as the tab. */
export const isSignedIn = (): boolean => sessionStorage.getItem(TOKEN_KEY) !== null;

/** Says whether the token is right. */
export async function signIn(token: string): Promise<boolean> {
  // A header can hold nothing else.
  if (!/^[ -~]+$/.test(token)) return false;
  const response = await call("stats", token, { signal: AbortSignal.timeout(VIEW_TIMEOUT_MS) });
  if (response.status === 401) return false;
  await read(response);
  sessionStorage.setItem(TOKEN_KEY, token);
  return true;
}

/** It reloads, so that nothing that was shown stays in the page. */
export function signOut(): void {
  sessionStorage.removeItem(TOKEN_KEY);
  location.reload();
}

/** An action has no time limit, since compiling a mod can take long. */
export async function api<T>(path: string, method = "GET", body?: BodyInit): Promise<T> {
  const signal = method === "GET" ? AbortSignal.timeout(VIEW_TIMEOUT_MS) : null;
  const response = await call(path, sessionStorage.getItem(TOKEN_KEY) ?? "", { method, body, signal });
  if (response.status === 401) signOut();
  return read(response);
}

function call(path: string, token: string, init: RequestInit): Promise<Response> {
  return fetch(`/api/${path}`, { ...init, headers: { authorization: `Bearer ${token}` } }).catch(() => {
    throw new Error("the server does not answer");
  });
}

async function read<T>(response: Response): Promise<T> {
  if (response.ok) return (await response.json()) as T;
  // A proxy's refusal is not JSON.
  const { code, message } = (await response.json().catch(() => ({}))) as { code?: string; message?: string };
  throw new Error(message || code || `the server answered ${response.status}`);
}
