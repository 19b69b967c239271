#!/usr/bin/env bash
# Measures, and rewrites the marked blocks of docs/figures.md. Run it on an idle machine.
#
# usage: scripts/figures.sh [SECTION...]    (default: all, in the order of SECTIONS)
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

readonly SECTIONS=(targets spawn versus gateway speed soak mutants build)
readonly PAGE=docs/figures.md

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

targets() {
  cargo bench --bench targets
  cp "${CARGO_TARGET_DIR:-target}/tmp/latency.svg" docs/latency.svg
}

spawn() {
  cargo bench --bench spawn | grep '^|'
}

versus() {
  scripts/versus.sh
}

gateway() {
  cargo bench --bench gateway
}

speed() {
  scripts/speed.sh
}

soak() {
  scripts/soak.sh
}

mutants() {
  scripts/mutants.sh
}

# timed FOLDER TARGET COMMAND...: a row of the build table. Rows that name one folder share its build.
timed() {
  local TIMEFORMAT='%U %S %R'
  { time CARGO_TARGET_DIR=$work/$1 "${@:3}" >&3 2>&3; } 3>&2 2>"$work/seconds"
  awk -v target="$2" -v command="${*:3}" '{
    spent = ($1 + $2) / 60
    verdict = !target ? "" : "at most " target ": " (spent <= target ? "met" : "**missed**")
    printf "| `%s` | %.1f | %.1f | %s |\n", command, spent, $3 / 60, verdict
  }' "$work/seconds"
}

build() {
  cargo fetch --locked
  echo "| command | CPU-minutes | minutes | target |"
  echo "|---|--:|--:|---|"
  timed debug 6 cargo run -- run
  timed debug '' cargo test --workspace --no-run
  timed release 10 cargo build --release --workspace
}

machine() {
  local model
  model=$(sed -n '/^model name/ { s/.*: //p; q }' /proc/cpuinfo)
  echo "${model:-$(uname -m)}, $(nproc) cores, Linux $(uname -r | cut -d- -f1), Rust $(rustc --version | cut -d' ' -f2)."
}

# rewrite SECTION FILE: what stands between that section's markers becomes the file's text.
rewrite() {
  sed -i -e "/^<!-- $1 -->$/,/^<!-- \/$1 -->$/ { /^<!-- /!d }" -e "/^<!-- $1 -->$/r $2" "$PAGE"
}

(($#)) || set -- "${SECTIONS[@]}"
for section; do
  [[ " ${SECTIONS[*]} " == *" $section "* ]] || fail "no section $section; there are: ${SECTIONS[*]}"
done
for section; do
  [[ $section == build ]] || build_release
  {
    machine
    echo
    "$section"
  } >"$work/block"
  rewrite "$section" "$work/block"
done
