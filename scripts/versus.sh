#!/usr/bin/env bash
# Measures the reference and five published servers with `shellproof bench`, and prints the
# comparison in docs/performance.md. The first run builds terminal-mcp: about 13 CPU-minutes.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

[[ -x $BIN/shellproof ]] || fail "no $BIN/shellproof; run: cargo build --release"
install_real_servers
[[ -x $(home_of terminal-mcp)/bin/terminal-mcp ]] ||
  cargo install --root "$(home_of terminal-mcp)" terminal-mcp --version "${VERSION_OF[terminal-mcp]}"

echo "| server | tool | median (ms) | floor (ms) | above the floor (ms) | launch (ms) | peak memory (MiB) |"
echo "|---|---|--:|--:|--:|--:|--:|"
for name in shellproof-server terminal-mcp "${REAL_SERVERS[@]}"; do
  against "$name" bench --calls 1000 --json - | jq --raw-output --arg server "$name ${VERSION_OF[$name]:-}" '
    def places(n): . * pow(10; n) | round / pow(10; n);
    .tools[] | [
      ($server | rtrimstr(" ")),
      .tool,
      (.round_trip.median_ms, .floor.median_ms, .round_trip.median_ms - .floor.median_ms | places(2)),
      (.launch_ms | places(1)),
      (.peak_memory_bytes / 1048576 | round)
    ] | "| \(join(" | ")) |"'
done
