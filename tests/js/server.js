// A real server on a free loopback port, by default in a walled field.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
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
export async function serve(t, config = CONFIG) {
  const cwd = mkdtempSync(join(tmpdir(), "freeexile-"));
  writeFileSync(join(cwd, "server.toml"), config);
  const flags = "--dev --listen 127.0.0.1:0 --tcp 127.0.0.1:0 --rpc 127.0.0.1:0 --admin 127.0.0.1:0 --data data --config server.toml";
  const child = spawn(BINARY, flags.split(" "), { cwd, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit");
  t.after(async () => {
    child.kill("SIGKILL");
    await exited;
    rmSync(cwd, { recursive: true });
  });
  let log = "";
  child.stdout.on("data", (text) => (log += text));
  return until(() => /listening on (ws:\S+)\s/.exec(log)?.[1]);
}

/** Waits for a truthy value. The deadline is only there to end a test that has failed. */
export async function until(probe) {
  for (let tries = 0; tries < 3000; tries++, await sleep(10)) {
    const value = probe();
    if (value) return value;
  }
  throw new Error(`never true: ${probe}`);
}
