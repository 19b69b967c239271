#!/usr/bin/env bash
# Lints and type-checks the example servers, then holds each to the contract. Every MUST row has to
# pass or not apply. Needs Node 20.19 and Python 3.11.
#
# usage: .ci/examples.sh [node|python]...    (default: both)
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh
readonly EXAMPLES=$PWD/reference/examples

# enter LANGUAGE PINS: a copy of the example, in a folder that a changed pin makes afresh.
enter() {
  local work
  work=$TOOLS/example-$1-$(cksum <"$EXAMPLES/$1/$2" | cut -d' ' -f1)
  mkdir -p "$work"
  cp "$EXAMPLES/$1"/*.* "$work"
  cd "$work"
}

conforms() {
  "$BIN/shellproof" run --json report.json -- "$@"
  # Were an argument no longer recognised, its rows would skip and the run would stay green.
  local must_pass=(timeout/fires exec/stdin-large truncation/boundary confinement/directory-used)
  jq --exit-status '$ARGS.positional - [.checks[] | select(.verdict == "pass").id] == []' \
    report.json --args "${must_pass[@]}" >/dev/null || fail "not all of these passed: ${must_pass[*]}"
}

check_node() (
  enter node package.json
  [[ -e installed ]] || npm install --ignore-scripts --no-audit --no-fund --loglevel=error
  touch installed
  node_modules/.bin/oxlint --deny-warnings server.ts
  node_modules/.bin/tsc
  conforms node built/server.js
)

check_python() (
  enter python requirements.txt
  if [[ ! -e installed ]]; then
    python3 -m venv venv
    venv/bin/pip install --quiet --disable-pip-version-check --requirement requirements.txt
    touch installed
  fi
  venv/bin/ruff check server.py
  venv/bin/ruff format --check server.py
  venv/bin/mypy --strict server.py
  conforms venv/bin/python server.py
)

(($#)) || set -- node python
for language; do
  [[ -d $EXAMPLES/$language ]] || fail "no example in $language; there are: node python"
  "check_$language"
done
