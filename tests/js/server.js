// A real server on a free loopback port, by default in a walled field.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const ROOT = resolve(import.meta.dirname, "../..");
export const BINARY = resolve(ROOT, process.env.FREEEXILE_SERVER ?? "target/debug/freeexile-server");

const CONFIG = `
server.plugins = ["movement"]
world.start_zone = "field"
zones.field = { size = [64, 64], spawn = [20, 20], walls = [{ min = [22, 5], max = [23, 40] }] }
`;

/** Gives the server's URL, and stops it when the test ends. */
export async function serve(t, config) {
  return (await start(t, config)).url;
}

/** As `serve`, with the admin port too. `prepare` is given the server's folder before it starts. */
export async function start(t, config = CONFIG, prepare = () => {}) {
  const cwd = folder(t);
  writeFileSync(join(cwd, "server.toml"), config);
  prepare(cwd);
  const flags = "--dev --listen 127.0.0.1:0 --tcp 127.0.0.1:0 --rpc 127.0.0.1:0 --admin 127.0.0.1:0 --data data --config server.toml";
  const child = run(t, BINARY, flags.split(" "), { cwd, stdio: ["ignore", "pipe", "inherit"] });
  let log = "";
  child.stdout.on("data", (text) => (log += text));
  const logged = (pattern) =>
    until(() => {
      assert.equal(child.exitCode, null, log);
      return pattern.exec(log)?.[1];
    });
  const [url, admin] = [await logged(/listening on (ws:\S+)\s/), await logged(/console is on (http:\S+)\s/)];
  const token = readFileSync(join(cwd, "data/admin-token"), "utf8").trim();
  const api = async (path, method = "GET") => {
    const response = await fetch(`${admin}/api/${path}`, { method, headers: { authorization: `Bearer ${token}` } });
    assert.ok(response.ok, `${method} ${path}: ${await response.clone().text()}`);
    return response.json();
  };
  return { url, admin, token, api, child, cwd };
}

/** Starts a process, which ends with the test. */
export function run(t, program, args, { killSignal = "SIGKILL", ...options } = {}) {
  const child = spawn(program, args, { stdio: "ignore", ...options });
  const exited = once(child, "exit");
  atEnd(t, () => (child.kill(killSignal), exited));
  return child;
}

/** A new folder, which is removed with the test. */
export function folder(t) {
  const path = mkdtempSync(join(tmpdir(), "freeexile-"));
  atEnd(t, () => rmSync(path, { recursive: true }));
  return path;
}

const endings = new WeakMap();

/** As `t.after`, but the last comes first, so that nothing outlasts what it stands on. */
export function atEnd(t, task) {
  if (!endings.has(t)) {
    endings.set(t, []);
    t.after(async () => {
      const errors = [];
      for (const task of endings.get(t)) await (async () => task())().catch((error) => errors.push(error));
      if (errors.length) throw errors[0];
    });
  }
  endings.get(t).unshift(task);
}

/** Waits for a truthy value. The deadline is only there to end a test that has failed. */
export async function until(probe) {
  for (let tries = 0; tries < 3000; tries++, await sleep(10)) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`never true: ${probe}`);
}
