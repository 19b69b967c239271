#!/usr/bin/env bash
# Times default runs beside those of the first release, and counts launches. It prints the tables in
# docs/figures.md. The first run builds that release, from git's history.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

readonly FIRST=d3adb9a MOST_LAUNCHES=40
readonly FIRST_TREE=$TOOLS/shellproof-$FIRST
declare -rA LEAST_GAIN=([mcp-shell-server]=2.5 [cli-mcp-server]=2.5)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

build_first() {
  mkdir -p "$FIRST_TREE"
  git archive "$FIRST" | tar --extract --directory "$FIRST_TREE"
  (cd "$FIRST_TREE" && cargo build --release --locked --package shellproof --target-dir target)
}

# run SERVER REPORT: a breach is a result like any other here.
run() {
  against "$1" run --json "$2" >"$2.log" 2>&1 || (($? == 1)) || fail "$1: $(tail "$2.log")"
}

# row SERVER
row() {
  BIN=$FIRST_TREE/target/release run "$1" "$work/first.json"
  run "$1" "$work/now.json"
  jq --slurp --raw-output --arg name "$1" --argjson least "${LEAST_GAIN[$1]:-1}" '
    def shown: "\(.duration_ms / 1000 | round) s for \(.checks | map(select(.verdict != "skip")) | length) rows";
    (.[0].duration_ms / .[1].duration_ms) as $gain |
    [$name, (.[] | shown), ($gain * 100 | floor / 100), "at least \($least)",
      if $gain >= $least then "met" else "**missed**" end] |
    "| \(join(" | ")) |"' "$work/first.json" "$work/now.json"
}

launches() {
  local count verdict=met
  # With no flaw, the flawed server is a sound one that takes no config.
  # shellcheck disable=SC2016
  "$BIN/shellproof" run -- sh -c 'echo >>"$0"; exec "$1"' "$work/launches" "$BIN/shellproof-flawed" >&2
  count=$(wc -l <"$work/launches")
  ((count <= MOST_LAUNCHES)) || verdict='**missed**'
  echo "A sound server with no config is launched $count times (at most $MOST_LAUNCHES: $verdict)."
}

[[ -x $BIN/shellproof ]] || fail "no $BIN/shellproof; run: cargo build --release --workspace"
[[ -x $FIRST_TREE/target/release/shellproof ]] || build_first
install_servers "${REAL_SERVERS[@]}"
echo "| server | \`$FIRST\` | now | times as fast | target | |"
echo "|---|--:|--:|--:|---|---|"
for name in "${REAL_SERVERS[@]}"; do row "$name"; done
echo
launches
