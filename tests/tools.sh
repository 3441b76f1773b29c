# Installs what `tests/run` and `tests/benchmark` need. System packages are Debian's; anything
# else goes into target/tools.
export PATH="$PWD/target/tools/bin:$PATH"

install_package() {
  command -v apt-get >/dev/null || { echo "install $1, and run this again" >&2; exit 1; }
  local sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  [ -n "${apt_is_fresh:-}" ] || $sudo apt-get update -q
  apt_is_fresh=1
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qy "$1"
}

# need COMMAND DEBIAN_PACKAGE
need() {
  command -v "$1" >/dev/null || install_package "$2"
}

# need_crate COMMAND CRATE@VERSION [OPTIONS]
need_crate() {
  command -v "$1" >/dev/null || cargo install --debug --root target/tools --target-dir target "${@:2}"
}

need_services() {
  export PATH="$PATH:/usr/sbin"
  need nats-server nats-server
  command -v initdb >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || install_package postgresql
  command -v initdb >/dev/null || PATH="$PATH:$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)"
}

need_rust() {
  cargo fmt --version >/dev/null 2>&1 || rustup component add rustfmt
  cargo clippy --version >/dev/null 2>&1 || rustup component add clippy
  [ -d "$(rustc --print target-libdir --target wasm32-unknown-unknown)" ] || rustup target add wasm32-unknown-unknown
}
