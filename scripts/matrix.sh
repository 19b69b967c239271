#!/usr/bin/env bash
# Remakes docs/matrix.md and docs/matrix.html from a run of the reference and the published servers.
#
# usage: scripts/matrix.sh [FOLDER]    FOLDER holds NAME.json reports to reuse, such as a soak's
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
build_release
install_servers "${REAL_SERVERS[@]}" "${SHAPED_SERVERS[@]}"

reports=()
for name in shellproof-server "${REAL_SERVERS[@]}" "${SHAPED_SERVERS[@]}"; do
  report=${1:-$work}/$name.json
  [[ -e $report ]] || against "$name" run --json "$report" || (($? == 1))
  # These servers give their SDK's version, or a stale one, as their own. Their logs name the
  # folders that they were installed and started in.
  jq --arg version "${VERSION_OF[$name]:-}" --arg tools "$TOOLS" --arg here "$PWD" '
    if $version != "" then .server.version = $version else . end
    | walk(if type == "string" then split($tools) | join("$TOOLS") | split($here) | join("$PWD") else . end)
    | del(.checks[].stderr)' "$report" >"$work/$name.shown"
  reports+=("$work/$name.shown")
done

{
  cat <<'TEXT'
# Checks by server

The reference and eleven published servers, each run with its launch settings and no adapter.
Only ssh-mcp and bash-command-mcp are given `--tool`.
In [matrix.html](matrix.html) a cell opens its evidence. `scripts/matrix.sh` remakes both pages;
the launch settings are in `scripts/servers.sh`, and the cause of each breach is in
`fixtures/expected/`.

TEXT
  "$BIN/shellproof" compare "${reports[@]}"
} >docs/matrix.md
"$BIN/shellproof" compare "${reports[@]}" --html docs/matrix.html
