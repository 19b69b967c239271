#!/usr/bin/env bash
# Judges the Windows programs in DIR: the flaws, and the reference.
# They run through DIR/wine where that is there, and else directly, as in Git Bash.
#
# usage: .ci/windows.sh DIR [PART...]    (default: flaws reference)
set -euo pipefail

programs=$(realpath "${1:?usage: .ci/windows.sh DIR [PART...]}")
shift
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

readonly LEAST_PASSES=100
harness=("$programs/shellproof.exe")
[[ ! -e $programs/wine ]] || harness=("$programs/wine" "${harness[@]}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# verdicts ROWS [ARGUMENT...]: each row's verdict on the flawed server, with those arguments.
verdicts() {
  local row only=()
  for row in $1; do only+=(--only "$row"); done
  "${harness[@]}" run --json - --adapter fixtures/flawed/detached-killed.yaml "${only[@]}" \
    -- "$programs/shellproof-flawed-windows.exe" "${@:2}" </dev/null 2>"$work/said" >"$work/report" || true
  jq -j '.checks[] | "\(.verdict) "' "$work/report"
}

flaws() {
  local name rows all=
  while read -r name rows; do
    [[ $(verdicts "$rows" --flaw "$name") =~ ^((fail|warn) )+$ ]] || fail "$name must trip $rows: $(<"$work/said")"
    echo "$name trips $rows"
    all+=" $rows"
  done < <(grep '^[a-z]' fixtures/flawed-windows/flaws.txt)
  [[ $(verdicts "$all") =~ ^(pass )+$ ]] || fail "with no flaw, each of them must pass: $(<"$work/said")"
}

reference() {
  "${harness[@]}" run --strict --json - --adapter fixtures/flawed/detached-killed.yaml \
    -- "$programs/shellproof-server.exe" --config '{config}' </dev/null >"$work/report"
  jq -e --argjson least "$LEAST_PASSES" '[.checks[] | select(.verdict == "pass") | .id] | unique | length >= $least' \
    "$work/report" >/dev/null || fail "the reference passes fewer than $LEAST_PASSES rows"
}

(($#)) || set -- flaws reference
for part; do
  echo "== windows: $part (at $SECONDS s)"
  "$part"
done
