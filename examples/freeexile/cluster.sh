#!/usr/bin/env bash
# Runs PostgreSQL, NATS and three nodes on loopback, in a temporary folder, until Ctrl-C.
#   SERVER  the freeexile-server to run. Without it, one is built.
#   PORT    the first of the eight ports that it uses. The default is 8100.
set -euo pipefail

port=${PORT:-8100}
postgres_port=$port
nats_port=$((port + 4))

fail() {
  echo "error: $*" >&2
  exit 1
}

# Debian keeps these off the path.
for bin in /usr/lib/postgresql/*/bin /usr/sbin; do PATH=$PATH:$bin; done
for program in initdb postgres pg_isready nats-server; do
  command -v "$program" >/dev/null || fail "$program is missing: install postgresql and nats-server"
done

if [ -z "${SERVER:-}" ]; then
  root=$(cd "$(dirname "$0")/../.." && pwd)
  cargo build --release --manifest-path "$root/Cargo.toml" --package freeexile-server
  SERVER=${CARGO_TARGET_DIR:-$root/target}/release/freeexile-server
fi
server=$(command -v "$SERVER") && [ -x "$server" ] || fail "$SERVER is not a program"
[[ $server == /* ]] || server=$PWD/$server

for taken in $(seq "$port" $((port + 7))); do
  ! (: <>"/dev/tcp/127.0.0.1/$taken") 2>/dev/null || fail "port $taken is in use: set PORT"
done

folder=$(mktemp -d "${TMPDIR:-/tmp}/freeexile-cluster.XXXXXX")
started=()

is_running() {
  [[ $'\n'$(jobs -pr)$'\n' == *$'\n'$1$'\n'* ]]
}

# Last first, so that the nodes can still save.
stop() {
  trap '' INT TERM HUP
  for ((at = ${#started[@]} - 1; at >= 0; at--)); do
    if is_running "${started[at]}"; then kill -INT "${started[at]}" || true; fi
    wait "${started[at]}" 2>/dev/null || true
  done
  rm -rf "$folder"
}
trap stop EXIT
trap 'exit 0' INT TERM HUP

# Each gets a process group of its own, so that Ctrl-C reaches only this script.
start() {
  log=$folder/$1.log
  shift
  set -m
  "$@" </dev/null >"$log" 2>&1 &
  set +m
  started+=($!)
}

# Waits until a command says that what was started last is up.
await() {
  for _ in $(seq 600); do
    if "$@"; then return; fi
    is_running $! || break
    sleep 0.1
  done
  cat "$log" >&2
  fail "$(basename "$log" .log) did not start"
}

cd "$folder"
secret=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
mkdir -m 700 postgres
echo "$secret" >postgres/password

# PostgreSQL refuses to run as root.
as_owner=(env)
if [ "$(id -u)" = 0 ]; then
  chmod 711 .
  chown -R nobody postgres
  as_owner=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi
"${as_owner[@]}" initdb -D postgres/data -U freeexile -A scram-sha-256 \
  --pwfile=postgres/password --no-locale --no-sync >/dev/null

start postgres "${as_owner[@]}" postgres -D postgres/data -h 127.0.0.1 -p "$postgres_port" -k ''
await pg_isready -q -h 127.0.0.1 -p "$postgres_port" -U freeexile -d postgres
start nats nats-server -a 127.0.0.1 -p "$nats_port"
await grep -qs 'Server is ready' "$log"

for node in 1 2 3; do
  mkdir -m 700 "node-$node" "node-$node/mods"
  cd "node-$node"
  cat >server.toml <<TOML
[server]
dev = true
shards = 1
listen = "127.0.0.1:$((port + node))"
admin = "127.0.0.1:$((port + 4 + node))"
tcp = "127.0.0.1:0"
rpc = "127.0.0.1:0"

[admin]
token = "$secret"

[postgres]
url = "postgres://freeexile:$secret@127.0.0.1:$postgres_port/postgres"

[cluster]
nats = "nats://127.0.0.1:$nats_port"
TOML
  start "node-$node" "$server" --config server.toml
  await grep -qs 'listening on' "$log"
  echo "node $node: play at http://127.0.0.1:$((port + node))," \
    "console at http://127.0.0.1:$((port + 4 + node)), process $!"
  cd ..
done

echo "admin token: $secret"
echo "config and logs: $folder"
echo "Ctrl-C stops it all, and deletes that folder."
wait
