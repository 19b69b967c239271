#!/usr/bin/env bash
# Times default runs beside those of another commit, and counts launches. It prints the table in
# docs/figures.md. The first run builds that commit, from git's history.
#
# usage: scripts/speed.sh [COMMIT]    (default: the last release)
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

readonly OTHER=${1:-5770c19} MOST_LAUNCHES=40
readonly OTHER_TREE=$TOOLS/shellproof-$OTHER
declare -rA LEAST_GAIN=([shellproof-server]=2)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

build_other() {
  mkdir -p "$OTHER_TREE"
  git archive "$OTHER" | tar --extract --directory "$OTHER_TREE"
  (cd "$OTHER_TREE" && cargo build --release --locked --package shellproof --package shellproof-server --target-dir target)
}

# run SERVER REPORT: a breach is a result like any other here.
run() {
  against "$1" run --json "$2" >"$2.log" 2>&1 || (($? == 1)) || fail "$1: $(tail "$2.log")"
}

# row SERVER
row() {
  BIN=$OTHER_TREE/target/release run "$1" "$work/other.json"
  run "$1" "$work/now.json"
  jq --slurp --raw-output --arg name "$1" --argjson least "${LEAST_GAIN[$1]:-1.5}" '
    def shown: "\(.duration_ms / 1000 | round) s for \(.checks | map(select(.verdict != "skip")) | length) rows";
    (.[0].duration_ms / .[1].duration_ms) as $gain |
    [$name, (.[] | shown), ($gain * 100 | floor / 100), "at least \($least)",
      if $gain >= $least then "met" else "**missed**" end] |
    "| \(join(" | ")) |"' "$work/other.json" "$work/now.json"
}

launches() {
  local count verdict=met
  # With no flaw, the flawed server is a sound one that takes no config. Launches are saved
  # only where they take time.
  # shellcheck disable=SC2016
  "$BIN/shellproof" run -- sh -c 'echo >>"$0"; sleep 0.2; exec "$1"' \
    "$work/launches" "$BIN/shellproof-flawed" >&2
  count=$(wc -l <"$work/launches")
  ((count <= MOST_LAUNCHES)) || verdict='**missed**'
  echo "A sound server with no config, which takes 0.2 s to start, is launched $count times (at most $MOST_LAUNCHES: $verdict)."
}

[[ -x $BIN/shellproof ]] || fail "no $BIN/shellproof; run: cargo build --release --workspace"
[[ -x $OTHER_TREE/target/release/shellproof ]] || build_other
install_servers "${REAL_SERVERS[@]}"
echo "| server | \`$OTHER\` | now | times as fast | target | |"
echo "|---|--:|--:|--:|---|---|"
for name in shellproof-server "${REAL_SERVERS[@]}"; do row "$name"; done
echo
launches
