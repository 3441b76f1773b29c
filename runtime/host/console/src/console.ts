/** The console: a client of the admin API. Text only ever reaches the page as text. */

import { api, isSignedIn, PAGE, signIn, signOut } from "./api.js";
import type { Audited, Cluster, Command, Instance, Player, Plugin, Stats } from "./api.js";
import { drawMap, drawTicks, percentiles, type Histogram, type Survey } from "./plots.js";
import { part, table, write } from "./table.js";

const PLOT_SECONDS = 120;
const NOTICE_MS = 8000;

/** The last few seconds', since a plugin's time is sampled. */
const recent: (Stats & { at: number })[] = [];
const tickTimes: number[][] = [];
let players: Player[] = [];
/** The least id on the page of players that is shown. */
let firstPlayer = 0;
let shownInstance: number | undefined;
let templates: Record<string, unknown> = {};
let noticeTimer: number | undefined;
/** Ends the wait for the next refresh. */
let hurry = (): void => undefined;

const valueOf = (id: string): string => part<HTMLInputElement>(id).value.trim();
const place = ({ zone, key }: Player | Instance): string => `${zone} ${key}`.trim();

/** A failure stays until it is dismissed. */
function say(outcome: string | Error): void {
  const failed = outcome instanceof Error;
  write({ notice: failed ? outcome.message : outcome });
  part("notice").classList.toggle("bad", failed);
  clearTimeout(noticeTimer);
  if (!failed) noticeTimer = setTimeout(() => write({ notice: "" }), NOTICE_MS);
}

function act(path: string, body?: BodyInit, method = "POST"): void {
  say("Working…");
  void api<{ message: string }>(path, method, body).then((done) => say(done.message || "Done."), say).then(() => hurry());
}

function inspect(id: number | string): void {
  api<{ online: boolean }>(`players/${id}`).then((player) => {
    write({ "player-title": `Player ${id}, ${player.online ? "online" : "offline"}`, "player-records": JSON.stringify(player, null, 2) });
    part("mute").hidden = !("mute" in templates);
    part("mute").onclick = () => mute(id);
    part("ban").onclick = () => ban(id);
    part("unban").onclick = () => act(`players/${id}/unban`);
    part<HTMLDialogElement>("player").showModal();
  }, say);
}

function mute(id: number | string): void {
  const minutes = prompt(`Mute player ${id} for how many minutes? 0 lifts it.`, "10")?.trim();
  if (minutes === undefined) return;
  if (/^\d+$/.test(minutes)) act(`players/${id}/mute`, JSON.stringify({ seconds: Number(minutes) * 60 }));
  else say(new Error("give a whole number of minutes"));
}

function ban(id: number | string): void {
  const reason = prompt(`Ban player ${id} for good. What should they be told?`);
  if (reason !== null) act(`players/${id}/ban`, JSON.stringify({ reason }));
}

function showStats(stats: Stats): void {
  // The counts start again with the server.
  if (stats.ticks < (recent.at(-1)?.ticks ?? 0)) recent.length = tickTimes.length = 0;
  const [last, at] = [recent.at(-1), performance.now()];
  if (last && at - last.at < 900) return;
  recent.push({ ...stats, at });
  recent.splice(0, recent.length - 5);
  const histograms = (it: Stats): Histogram => it.shards.flatMap((shard) => shard.tick_micros);
  if (last) tickTimes.push(percentiles(histograms(last), histograms(stats)));
  tickTimes.splice(0, tickTimes.length - PLOT_SECONDS);
  drawTicks(part("ticks"), tickTimes, PLOT_SECONDS);
  const [p50, p99] = tickTimes.at(-1) ?? [];
  write({
    "player-count": stats.players,
    "instance-count": stats.instances,
    "entity-count": stats.shards.reduce((sum, shard) => sum + shard.entities, 0),
    sent: last ? `${((stats.bytes_out - last.bytes_out) / (at - last.at)).toFixed(1)} kB` : "–",
    "store-queue": stats.store_queue,
    dropped: stats.dropped_ticks,
    p50: p50?.toFixed(2) ?? "",
    p99: p99?.toFixed(2) ?? "",
  });
}

/** Mods come first. The order is otherwise fixed, so that no button moves from under the pointer. */
function showPlugins(plugins: Plugin[]): void {
  const [first, last] = [recent[0], recent.at(-1)];
  const perTick = (name: string, what: "nanos" | "fuel"): number => {
    if (!first || !last) return 0;
    const used = (last.plugins[name]?.[what] ?? 0) - (first.plugins[name]?.[what] ?? 0);
    return (Math.max(0, used) * last.shards.length) / (last.ticks - first.ticks || 1);
  };
  plugins.sort((a, b) => Number(!a.permissions) - Number(!b.permissions) || a.name.localeCompare(b.name));
  table("plugins", ["Name", "State", "µs a tick", "Fuel", "Faults", "Permissions"], plugins.map(({ name, version, state, faults, permissions }) => {
    const asked = Object.entries(permissions ?? {}).map(([permission, granted]) => (granted ? permission : `${permission} (denied)`));
    const verbs = !permissions ? [] : state === "disabled" ? ["Enable"] : ["Reload", "Disable"];
    const [micros, fuel] = [(perTick(name, "nanos") / 1000).toFixed(1), permissions ? Math.round(perTick(name, "fuel")).toLocaleString() : "–"];
    return {
      key: name,
      cells: [`${name} ${version ?? ""}`, state, micros, fuel, faults ?? 0, permissions ? asked.join(", ") || "none" : "compiled in"],
      mark: state !== "running" || faults ? "bad" : "",
      actions: Object.fromEntries(verbs.map((verb) => [verb, () => act(`mods/${encodeURIComponent(name)}/${verb.toLowerCase()}`)])),
    };
  }));
}

function showPlayers(page = players): void {
  players = page;
  const sought = valueOf("player-filter").toLowerCase();
  const shown = page.filter(({ id, name, account }) => String(id) === sought || `${name} ${account}`.toLowerCase().includes(sought));
  table("players", ["Id", "Name or account", "Zone"], shown.map((it) => ({
    key: it.id,
    cells: [it.id, it.name || it.account, place(it)],
    actions: { Inspect: () => inspect(it.id), Kick: () => act(`players/${it.id}/kick`), Ban: () => ban(it.id) },
  })));
  part<HTMLButtonElement>("look-up").disabled = !/^\d+$/.test(sought);
  part("first-page").hidden = firstPlayer === 0;
  part("next-page").hidden = page.length < PAGE;
  write({ listed: page.length && (firstPlayer || page.length >= PAGE) ? `ids ${page[0]?.id} to ${page.at(-1)?.id}` : "" });
}

async function showInstances(instances: Instance[]): Promise<void> {
  const shown = instances.find((it) => it.id === shownInstance) ?? [...instances].sort((a, b) => b.players - a.players)[0];
  // It follows the busiest only until there is one, or it would jump between two that are alike.
  if (shown?.players) shownInstance = shown.id;
  table("instances", ["Zone", "Players"], instances.map((it) => ({
    key: it.id,
    cells: [place(it), it.players],
    mark: it === shown ? "chosen" : "",
    actions: { Map: () => ((shownInstance = it.id), hurry()) },
  })));
  // It may have closed since it was listed.
  const survey = shown && (await api<Survey>(`instances/${shown.id}`).catch(() => undefined));
  write({ mapped: shown ? place(shown) : "" });
  drawMap(part("map"), survey);
}

function showCluster({ node: me, nodes, disagreements }: Cluster): void {
  part("cluster").hidden = me === null;
  write({ disagreements: disagreements.join("\n") });
  table("nodes", ["Node", "Address", "Release", "Players", "Instances", "State"], nodes.map(({ node, urls, release, players, instances, draining }) => ({
    key: node,
    cells: [node === me ? `${node} (this one)` : node, urls[0] ?? "", release, players, instances, draining ? "draining" : "serving"],
    mark: draining ? "bad" : node === me ? "chosen" : "",
  })));
}

function showCommands(commands: Command[]): void {
  const [choice, known] = [part<HTMLSelectElement>("command-name"), JSON.stringify(templates)];
  templates = Object.fromEntries(commands.map(({ name, fields }) => [name, fields]));
  part("command").hidden = commands.length === 0;
  if (JSON.stringify(templates) === known) return;
  choice.replaceChildren(...commands.map(({ name }) => new Option(name)));
  choice.dispatchEvent(new Event("change"));
}

function showAudit(audit: Audited[]): void {
  table("audit", ["Time (UTC)", "From", "Action", "Fields", "Failure"], audit.slice(0, 50).map(({ time, from, action, fields, failed }, key) => ({
    key,
    cells: [time.slice(0, 19).replace("T", " "), from, action, Object.keys(fields).length ? JSON.stringify(fields) : "", failed ?? ""],
    mark: failed ? "bad" : "",
  })));
}

function showHealth(trouble: string | undefined, stale = false): void {
  write({ health: trouble ?? "healthy" });
  part("health").classList.toggle("bad", trouble !== undefined);
  document.querySelector("main")?.classList.toggle("stale", stale);
}

/** A server that is stalled or has no lease still gives its stats, and they say why the rest fails. */
async function refresh(): Promise<void> {
  const stats = await api<Stats>("stats");
  const trouble = stats.stalled ?? stats.storage_error ?? (stats.ready ? undefined : "not taking logins");
  if (trouble) showHealth(trouble);
  showStats(stats);
  const views = await Promise.allSettled([
    api<Plugin[]>("mods").then(showPlugins),
    api<Player[]>(`players?from=${firstPlayer}`).then(showPlayers),
    api<Instance[]>("instances").then(showInstances),
    api<Cluster>("cluster").then(showCluster),
    api<Command[]>("commands").then(showCommands),
    api<Audited[]>("audit").then(showAudit),
  ]);
  const failure = views.find((it) => it.status === "rejected")?.reason as Error | undefined;
  showHealth(trouble ?? failure?.message);
}

async function watch(): Promise<void> {
  part("login").hidden = true;
  part("console").hidden = false;
  for (;;) {
    const due = new Promise<void>((resolve) => setTimeout((hurry = resolve), 1000));
    await refresh().catch((error: Error) => showHealth(error.message, true));
    await due;
  }
}

const forms: Record<string, () => void> = {
  login() {
    const input = part<HTMLInputElement>("token");
    write({ refusal: "" });
    signIn(valueOf("token")).then((right) => {
      input.value = "";
      if (!right) write({ refusal: "That is not this server's admin token." });
      else if (part("console").hidden) void watch();
    }, (error: Error) => write({ refusal: `Cannot sign in: ${error.message}.` }));
  },
  find: () => inspect(valueOf("player-filter")),
  command: () => act(`commands/${encodeURIComponent(valueOf("command-name"))}`, valueOf("command-fields")),
};
for (const [id, submit] of Object.entries(forms)) {
  part(id).onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
}
const buttons: Record<string, () => unknown> = {
  notice: () => say(""),
  "sign-out": signOut,
  drain: () => confirm("Store or move every player, and stop this server?") && act("drain"),
  "reload-content": () => act("content/reload"),
  "choose-mod": () => part("upload").click(),
  "first-page": () => ((firstPlayer = 0), hurry()),
  "next-page": () => ((firstPlayer = (players.at(-1)?.id ?? 0) + 1), hurry()),
};
for (const [id, press] of Object.entries(buttons)) part(id).onclick = press;
part("player-filter").oninput = () => showPlayers();
part("command-name").onchange = () => (part<HTMLInputElement>("command-fields").value = JSON.stringify(templates[valueOf("command-name")] ?? {}));
part("upload").onchange = () => {
  const file = part<HTMLInputElement>("upload").files?.[0];
  if (file) act(`mods/${encodeURIComponent(file.name)}`, file, "PUT");
  part<HTMLInputElement>("upload").value = "";
};

if (isSignedIn()) void watch();
else {
  part("login").hidden = false;
  part("token").focus();
}
