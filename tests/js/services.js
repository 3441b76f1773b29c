// Real PostgreSQL and NATS servers on loopback, and nodes on them. Their programs must be on PATH.

import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chownSync } from "node:fs";
import { createServer } from "node:net";
import { folder, run, start, until } from "./server.js";

const NOBODY = 65_534;

async function sparePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return String(port);
}

async function postgres(t) {
  // PostgreSQL does not run as root.
  const options = { cwd: folder(t), uid: process.getuid() || NOBODY };
  chownSync(options.cwd, options.uid, -1);
  execFileSync("initdb", "-D db -U game -A trust --no-sync --no-locale".split(" "), options);
  const port = await sparePort();
  run(t, "postgres", ["-D", "db", "-p", port, "-h", "127.0.0.1", "-k", ""], { ...options, killSignal: "SIGQUIT" });
  const url = `postgres://game@127.0.0.1:${port}/postgres`;
  await until(() => spawnSync("pg_isready", ["-d", url]).status === 0);
  return url;
}

async function nats(t) {
  const child = run(t, "nats-server", ["-a", "127.0.0.1", "-p", "-1"], { stdio: ["ignore", "ignore", "pipe"] });
  let log = "";
  child.stderr.on("data", (text) => (log += text));
  return `nats://${await until(() => /client connections on (\S+)\s/.exec(log)?.[1])}`;
}

/** Gives its nodes, as `start` does, once each knows of every other. */
export async function cluster(t, count, config) {
  const shared = `postgres.url = "${await postgres(t)}"\ncluster.nats = "${await nats(t)}"\n${config}`;
  const nodes = [];
  while (nodes.length < count) nodes.push(await start(t, shared));
  for (const { admin, api } of nodes) {
    await until(async () => (await fetch(`${admin}/readyz`)).ok && (await api("cluster")).nodes.length === count);
  }
  return nodes;
}
