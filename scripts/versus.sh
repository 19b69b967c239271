#!/usr/bin/env bash
# Measures the reference and five published servers with `shellproof bench`, and prints the
# comparison in docs/figures.md. The first run builds terminal-mcp, which takes many minutes.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

[[ -x $BIN/shellproof ]] || fail "no $BIN/shellproof; run: cargo build --release"
install_servers "${REAL_SERVERS[@]}"
[[ -x $(home_of terminal-mcp)/bin/terminal-mcp ]] ||
  cargo install --root "$(home_of terminal-mcp)" terminal-mcp --version "${VERSION_OF[terminal-mcp]}"

for name in shellproof-server terminal-mcp "${REAL_SERVERS[@]}"; do
  against "$name" bench --calls 1000 --json - |
    jq --arg name "$name" --arg version "${VERSION_OF[$name]:-}" \
      '.tools[] | {$name, $version, added_ms: (.round_trip.median_ms - .floor.median_ms)} + .'
done | jq --slurp --raw-output '
  def places(n): . * pow(10; n) | round / pow(10; n);
  def row: "| \(join(" | ")) |";
  def target($subject; $ours; $theirs; $limit): ($ours / $theirs) as $ratio | [
    $subject,
    "\($ours | places(2)) ms against \($theirs | places(2)) ms",
    ($ratio | places(2)),
    "at most \($limit)",
    if $ratio <= $limit then "met" else "**missed**" end
  ] | row;
  map(select(.name == "shellproof-server")) as $ours | (. - $ours) as $others |

  "| server | tool | median (ms) | floor (ms) | above the floor (ms) | launch (ms) | peak memory (MiB) |",
  "|---|---|--:|--:|--:|--:|--:|",
  (.[] | [
    ("\(.name) \(.version)" | rtrimstr(" ")),
    .tool,
    (.round_trip.median_ms, .floor.median_ms, .added_ms | places(2)),
    (.launch_ms | places(1)),
    (.peak_memory_bytes / 1048576 | round)
  ] | row),
  "",
  "| | measured | ratio | target | |",
  "|---|---|---|---|---|",
  target("time above the floor, against the best other";
    $ours | map(.added_ms) | max; $others | map(.added_ms) | min; 0.25),
  target("launch, against the best other";
    $ours | map(.launch_ms) | max; $others | map(.launch_ms) | min; 1)'
