#!/usr/bin/env bash
# Installs the binaries as users will, from `cargo package` output and from git, and runs them
# outside the checkout.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

repository=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Debug builds that share one folder, since what is under test is the packaging.
export CARGO_TARGET_DIR=$TOOLS/packages-target

# The snapshot cases and the dialects come from inside the binary.
works() {
  cd "$work"
  "$1/bin/shellproof" run --strict --only snapshot
  "$1/bin/shellproof" run --strict --adapter nezha --only timeout/fires -- "$1/bin/shellproof-server"
}

rm -rf "$CARGO_TARGET_DIR/package"
of_the_server=(shellproof-{common,config,go-config,sandbox,transport,windows})
libraries=("${of_the_server[@]}" shellproof-probe shellproof-stopwatch)
cargo package --quiet --locked --no-verify --allow-dirty "${libraries[@]/#/--package=}" \
  --package shellproof-server --package shellproof
for crate in "$CARGO_TARGET_DIR"/package/*.crate; do tar -xmzf "$crate" -C "$work"; done

# install PACKAGE DEPENDENCY...: until our crates are published, cargo must be told where they are.
install() {
  local name patches=()
  for name in "${@:2}"; do
    patches+=(--config "patch.crates-io.$name.path='$(echo "$work/$name"-[0-9]*)'")
  done
  cargo install --quiet --debug --locked --root "$work/packaged" --path "$work/$1"-[0-9]* "${patches[@]}"
}
install shellproof-server "${of_the_server[@]}"
install shellproof shellproof-server "${libraries[@]}"
works "$work/packaged"

cargo install --quiet --debug --locked --root "$work/git" --git "file://$repository" \
  --rev "$(git -C "$repository" rev-parse HEAD)" shellproof shellproof-server
works "$work/git"
