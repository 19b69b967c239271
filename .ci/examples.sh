#!/usr/bin/env bash
# Lints and type-checks the example servers, then holds each to the contract. Every MUST row has to
# pass or not apply. Needs Node 20.19 and Python 3.11.
#
# usage: .ci/examples.sh [--sources] [node|python|go]...    (default: node python)
#   --sources   only lint and type-check
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh
readonly EXAMPLES=$PWD/reference/examples

only_sources=false
if [[ ${1:-} == --sources ]]; then
  only_sources=true
  shift
fi

conforms() {
  if $only_sources; then return; fi
  "$BIN/shellproof" run --json report.json -- "$@"
  # Were an argument no longer recognised, its rows would skip and the run would stay green.
  local must_pass=(timeout/fires exec/stdin-large truncation/boundary confinement/directory-used)
  jq --exit-status '$ARGS.positional - [.checks[] | select(.verdict == "pass").id] == []' \
    report.json --args "${must_pass[@]}" >/dev/null || fail "not all of these passed: ${must_pass[*]}"
}

check_node() (
  enter_example node
  node_modules/.bin/oxlint --deny-warnings first-try.ts server.ts
  node_modules/.bin/tsc
  conforms node built/server.js
)

check_python() (
  enter_example python
  venv/bin/ruff check server.py
  venv/bin/ruff format --check server.py
  venv/bin/mypy --strict server.py
  conforms venv/bin/python server.py
)

check_go() (
  from_conda_forge go 'go-nocgo=1.26' staticcheck
  export PATH=$TOOLS/go/bin:$PATH GOTOOLCHAIN=local CGO_ENABLED=0
  enter_example go
  [[ -z $(gofmt -l server.go) ]] || fail "server.go is not as gofmt writes it"
  go build -mod=mod
  go vet
  staticcheck
  conforms ./server
)

(($#)) || set -- node python
for language; do
  [[ -d $EXAMPLES/$language ]] || fail "no example in $language; there are: node python go"
  "check_$language"
done
