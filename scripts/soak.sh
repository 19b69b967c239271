#!/usr/bin/env bash
# Repeats full runs and fails if any verdict changes. It prints the table in docs/figures.md.
#
# usage: scripts/soak.sh [reference] [together] [fresh] [wrappers] [SERVER...]    (default: all)
#   REFERENCE_RUNS   half of them beside four busy loops (default: 30)
#   SERVER_RUNS      for each real server (default: 5)
#   REPORTS          where to keep the reports (default: target/soak)
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

reports=${REPORTS:-target/soak}
mkdir -p "$reports"
busy_loops=()
changed=0

stop_busy_loops() {
  ((${#busy_loops[@]} == 0)) || kill "${busy_loops[@]}"
  busy_loops=()
}
trap stop_busy_loops EXIT

# record NAME COMMAND...: a breach is a result like any other here.
record() {
  "${@:2}" >"$reports/$1.log" 2>&1 || (($? == 1)) || echo "could not run: see $reports/$1.log" >&2
}

# run SERVER NAME [OPTION...]
run() {
  record "$2" against "$1" run --json "$reports/$2.json" "${@:3}"
}

# row LABEL BASELINE REPORT...
row() {
  local line
  line=$(jq --slurp --raw-output --arg what "$1" '
    def verdicts: [.checks[] | [.id, .tool, .verdict]];
    (.[0] | verdicts) as $baseline | .[1:] | [
      $what,
      length,
      (map(verdicts - $baseline | length) | add),
      ([.[].checks[] | select(.verdict == "pass") | .note // empty | select(test("alone|quiet machine|a used server"))] | length),
      (map(.duration_ms / 1000 | round) | "\(min) to \(max)")
    ] | "| \(join(" | ")) |"' "${@:2}")
  echo "$line"
  [[ $(cut -d'|' -f4 <<<"$line") == " 0 " ]] || changed=1
}

baseline() {
  [[ -e $reports/$1.json ]] || run "$1" "$1"
}

reference() {
  local half=$((${REFERENCE_RUNS:-30} / 2)) round
  rm -f "$reports"/{quiet,busy}-*.json
  for ((round = 1; round <= half; round++)); do run shellproof-server "quiet-$round"; done
  cp "$reports/quiet-1.json" "$reports/shellproof-server.json"
  row "reference, quiet" "$reports/shellproof-server.json" "$reports"/quiet-*.json
  for _ in 1 2 3 4; do
    while :; do :; done &
    busy_loops+=($!)
  done
  for ((round = 1; round <= half; round++)); do run shellproof-server "busy-$round"; done
  stop_busy_loops
  row "reference, beside four busy loops" "$reports/shellproof-server.json" "$reports"/busy-*.json
}

together() {
  baseline shellproof-server
  run shellproof-server together-1 &
  run shellproof-server together-2
  wait $!
  row "reference, two runs at once" "$reports/shellproof-server.json" "$reports"/together-[12].json
}

fresh() {
  local name
  for name in shellproof-server "${REAL_SERVERS[@]}"; do
    baseline "$name"
    run "$name" "fresh-$name" --fresh
    row "$name, with \`--fresh\`" "$reports/$name.json" "$reports/fresh-$name.json"
  done
}

wrappers() {
  baseline shellproof-server
  # With `exit` after it, the shell stays as the server's parent.
  # shellcheck disable=SC2016
  record sh "$BIN/shellproof" run --json "$reports/sh.json" \
    -- sh -c '"$0" --config "$1"; exit' "$BIN/shellproof-server" '{config}'
  row "reference, through \`sh -c\`" "$reports/shellproof-server.json" "$reports/sh.json"
  local name=mcp-server-commands
  baseline "$name"
  record npx "$BIN/shellproof" run --json "$reports/npx.json" \
    -- npx --offline --prefix "$(home_of "$name")" "$name"
  row "$name, through \`npx\`" "$reports/$name.json" "$reports/npx.json"
}

real_server() {
  local round
  rm -f "$reports/$1"-[0-9]*.json
  for ((round = 1; round <= ${SERVER_RUNS:-5}; round++)); do run "$1" "$1-$round"; done
  cp "$reports/$1-1.json" "$reports/$1.json"
  row "$1" "$reports/$1.json" "$reports/$1"-[0-9]*.json
}

[[ -x $BIN/shellproof ]] || fail "no $BIN/shellproof; run: cargo build --release"
install_servers "${REAL_SERVERS[@]}"
(($#)) || set -- reference together "${REAL_SERVERS[@]}" fresh wrappers
echo "| what | runs | changed verdicts | passed only when tried again | seconds |"
echo "|---|--:|--:|--:|--:|"
for part; do
  case $part in
    reference) reference ;;
    together) together ;;
    fresh) fresh ;;
    wrappers) wrappers ;;
    *)
      [[ -v VERSION_OF[$part] ]] || fail "no part or server named $part"
      real_server "$part"
      ;;
  esac
done
exit $changed
