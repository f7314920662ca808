#!/usr/bin/env bash
# Installs drydock from this repository's last commit and from `cargo package`'s output, and drains a node with each.
set -euo pipefail
cd "$(dirname "$0")/.."
repository=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A debug build in the checkout's target directory finds most dependencies built already.
check() {
  local root=$work/$1
  shift
  (cd "$work" && cargo install --locked --debug --target-dir "$repository/target" --root "$root" "$@")
  rm -rf "$work/source"
  printf '#!/bin/sh\ncd / && exec "%s/bin/drydock" "$@"\n' "$root" > "$root/run"
  chmod +x "$root/run"
  DRYDOCK_BIN=$root/run cargo test --locked --test packaging -- --exact \
    manifest::the_manifest_installs_the_samples_work_and_removal_keeps_them | tee "$work/log"
  grep -q ' 1 passed' "$work/log"
}

check git --git "file://$repository" --rev "$(git rev-parse HEAD)" drydock

cargo package --locked --package drydock --no-verify --allow-dirty --target-dir "$work/target"
mkdir "$work/source"
tar -xzf "$work"/target/package/drydock-*.crate -C "$work/source" --strip-components 1
check package --path "$work/source"
