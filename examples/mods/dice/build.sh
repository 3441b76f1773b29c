#!/bin/sh
# Usage: build.sh OUT_DIR
# Builds OUT_DIR/dice.wasm. It needs `freeexile`, `wit-bindgen`, clang, lld and wasi-libc.
# Only libc's allocator and string functions are used, so the result imports nothing of WASI.
set -eu
here=$(dirname "$0")
out=${1:?usage: build.sh OUT_DIR}
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

freeexile mod wit >"$work/plugin.wit"
wit-bindgen c "$work/plugin.wit" --out-dir "$work"
freeexile mod schema "$here/proto" --out "$work/schema.bin"
od -An -v -tu1 "$work/schema.bin" | sed 's/[0-9][0-9]*/&,/g' >"$work/schema.inc"
mkdir -p "$out"
clang --target=wasm32-wasi -mexec-model=reactor -nodefaultlibs -O2 -Wall -Werror -I"$work" \
  "$here/dice.c" "$work/plugin.c" "$work/plugin_component_type.o" -lc -o "$out/dice.wasm"
