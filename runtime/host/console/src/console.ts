/** The console: a client of the admin API. Text only ever reaches the page as text. */

import { drawMap, drawTicks, percentiles, type Histogram, type Survey } from "./plots.js";
import { part, table } from "./table.js";

const TOKEN_KEY = "freeexile-admin-token";
const PLOT_SECONDS = 120;

interface Stats {
  ready: boolean;
  storage_error: string | null;
  stalled: string | null;
  players: number;
  instances: number;
  ticks: number;
  dropped_ticks: number;
  shards: { entities: number; tick_micros: Histogram }[];
  plugins: Record<string, { nanos: number; fuel: number } | undefined>;
}
interface Plugin { name: string; version?: string; state: string; faults?: number; permissions: Record<string, boolean> | null }
interface Player { id: number; name: string; account: string; zone: string; key: string }
interface Instance { id: number; zone: string; key: string; players: number }
interface Node { node: number; urls: (string | null)[]; players: number; instances: number; draining: boolean }
interface Cluster { node: number | null; nodes: Node[]; disagreements: string[] }
interface Audited { time: string; action: string; failed?: string }

/** The last few seconds', since a plugin's time is sampled. */
const recent: Stats[] = [];
const tickTimes: number[][] = [];
let shownInstance: number | undefined;
let templates: Record<string, unknown> = {};

async function api<T>(path: string, method = "GET", body?: BodyInit): Promise<T> {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` };
  const response = await fetch(`/api/${path}`, { method, headers, body });
  const answer = (await response.json()) as T & { code: string; message: string };
  if (response.status === 401) sessionStorage.removeItem(TOKEN_KEY);
  if (!response.ok) throw new Error(answer.message || answer.code);
  return answer;
}

function say(text: unknown): void {
  part("notice").textContent = text instanceof Error ? text.message : String(text);
}

function act(path: string, body?: BodyInit, method = "POST"): void {
  api<{ message: string }>(path, method, body).then((done) => say(done.message), say);
}

function inspect(id: number | string): void {
  api(`players/${id}`).then((player) => Object.assign(part("player"), { hidden: false, textContent: JSON.stringify(player, null, 2) }), say);
}

function ban(id: number): void {
  const reason = prompt(`Ban player ${id} for good. What should they be told?`);
  if (reason !== null) act(`players/${id}/ban`, JSON.stringify({ reason }));
}

function showStats(stats: Stats, plugins: Plugin[]): void {
  const [first, last] = [recent[0] ?? stats, recent.at(-1)];
  recent.push(stats);
  recent.splice(0, recent.length - 5);
  const histograms = (it: Stats): Histogram => it.shards.flatMap((shard) => shard.tick_micros);
  if (last) tickTimes.push(percentiles(histograms(last), histograms(stats)));
  tickTimes.splice(0, tickTimes.length - PLOT_SECONDS);
  drawTicks(part("ticks"), tickTimes, PLOT_SECONDS);

  const entities = stats.shards.reduce((sum, shard) => sum + shard.entities, 0);
  const health = stats.stalled ?? stats.storage_error ?? (stats.ready ? "healthy" : "not taking logins");
  part("summary").textContent = `${health} · ${stats.players} players · ${stats.instances} instances · ${entities} entities · ${stats.dropped_ticks} ticks dropped`;

  const perTick = (name: string, what: "nanos" | "fuel"): number =>
    (((stats.plugins[name]?.[what] ?? 0) - (first.plugins[name]?.[what] ?? 0)) * stats.shards.length) / (stats.ticks - first.ticks || 1);
  const sorted = [...plugins].sort((a, b) => Number(!a.permissions) - Number(!b.permissions));
  table("plugins", ["Name", "State", "µs a tick", "Fuel", "Faults", "Permissions"], sorted.map(({ name, version, state, faults, permissions }) => {
    const asked = Object.entries(permissions ?? {}).map(([permission, granted]) => (granted ? permission : `${permission} (denied)`));
    const verbs = !permissions ? [] : state === "disabled" ? ["Enable"] : ["Reload", "Disable"];
    return {
      key: name,
      cells: [`${name} ${version ?? ""}`, state, (perTick(name, "nanos") / 1000).toFixed(1), Math.round(perTick(name, "fuel")), faults ?? 0, permissions ? asked.join(", ") || "none" : "compiled in"],
      actions: Object.fromEntries(verbs.map((verb) => [verb, () => act(`mods/${encodeURIComponent(name)}/${verb.toLowerCase()}`)])),
    };
  }));
}

function showWorld(players: Player[], instances: Instance[]): void {
  table("players", ["Id", "Name", "Zone"], players.map(({ id, name, account, zone, key }) => ({
    key: id,
    cells: [id, name || account, `${zone} ${key}`],
    actions: { Inspect: () => inspect(id), Kick: () => act(`players/${id}/kick`), Ban: () => ban(id) },
  })));
  if (!instances.some((it) => it.id === shownInstance)) shownInstance = [...instances].sort((a, b) => b.players - a.players)[0]?.id;
  table("instances", ["Zone", "Players"], instances.map(({ id, zone, key, players }) => ({
    key: id,
    cells: [`${id === shownInstance ? "▸ " : ""}${zone} ${key}`, players],
    actions: { Map: () => (shownInstance = id) },
  })));
}

function showCluster({ node: me, nodes, disagreements }: Cluster): void {
  part("cluster").hidden = me === null;
  part("disagreements").textContent = disagreements.join("\n");
  table("nodes", ["Node", "Address", "Players", "Instances", "State"], nodes.map(({ node, urls, players, instances, draining }) => ({
    key: node,
    cells: [node === me ? `${node} (this one)` : node, urls[0] ?? "", players, instances, draining ? "draining" : "serving"],
  })));
}

function showCommands(commands: { name: string; fields: unknown }[]): void {
  const [choice, known] = [part<HTMLSelectElement>("command-name"), JSON.stringify(templates)];
  templates = Object.fromEntries(commands.map(({ name, fields }) => [name, fields]));
  if (JSON.stringify(templates) === known) return;
  choice.replaceChildren(...commands.map(({ name }) => new Option(name)));
  choice.dispatchEvent(new Event("change"));
}

async function refresh(): Promise<void> {
  const [stats, plugins, players, instances, cluster, commands, audit] = await Promise.all([
    api<Stats>("stats"), api<Plugin[]>("mods"), api<Player[]>("players"), api<Instance[]>("instances"),
    api<Cluster>("cluster"), api<{ name: string; fields: unknown }[]>("commands"), api<Audited[]>("audit"),
  ]);
  showStats(stats, plugins);
  showWorld(players, instances);
  showCluster(cluster);
  showCommands(commands);
  table("audit", ["Time", "Action", "Failed"], audit.slice(0, 50).map((it, key) => ({ key, cells: [it.time, it.action, it.failed ?? ""] })));
  if (shownInstance !== undefined) drawMap(part("map"), await api<Survey>(`instances/${shownInstance}`));
}

async function watch(): Promise<void> {
  for (;;) {
    if (sessionStorage.getItem(TOKEN_KEY)) await refresh().catch(say);
    part("login").hidden = sessionStorage.getItem(TOKEN_KEY) !== null;
    (document.querySelector("main") as HTMLElement).hidden = !part("login").hidden;
    await new Promise((resolve) => setTimeout(resolve, part("login").hidden ? 1000 : 100));
  }
}

const valueOf = (id: string): string => part<HTMLInputElement>(id).value;
const forms: Record<string, () => void> = {
  login: () => {
    sessionStorage.setItem(TOKEN_KEY, valueOf("token").trim());
    say("");
  },
  find: () => inspect(valueOf("player-id")),
  command: () => act(`commands/${encodeURIComponent(valueOf("command-name"))}`, valueOf("command-fields")),
};
for (const [id, submit] of Object.entries(forms)) {
  part(id).onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
}
part("command-name").onchange = () => (part<HTMLInputElement>("command-fields").value = JSON.stringify(templates[valueOf("command-name")] ?? {}));
part("reload-content").onclick = () => act("content/reload");
part("drain").onclick = () => confirm("Store or move every player, and stop this server?") && act("drain");
part("upload").onchange = () => {
  const file = part<HTMLInputElement>("upload").files?.[0];
  if (file) act(`mods/${encodeURIComponent(file.name)}`, file, "PUT");
  part<HTMLInputElement>("upload").value = "";
};
void watch();
