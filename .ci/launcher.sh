#!/usr/bin/env bash
# Shows that the npm launcher cannot be told from the binary: by stdio, exit status or signals.
#
# usage: .ci/launcher.sh FOLDER    (node_modules/.bin)
set -euo pipefail

launchers=$(realpath "${1:?usage: .ci/launcher.sh FOLDER}")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

work=$(mktemp -d)
pid=
trap '[[ -z $pid ]] || kill "$pid"; rm -rf "$work"' EXIT
cd "$work"
mkfifo requests lifeline

# same FUNCTION ARGUMENT...: it prints the same for the launchers as for the binaries.
same() {
  "$1" "$BIN" "${@:2}" >direct
  "$1" "$launchers" "${@:2}" >launched
  diff direct launched || fail "the launcher differs: $*"
}

outcome() {
  local status=0
  PATH=/nowhere "$1/$2" "${@:3}" </dev/null 2>stderr || status=$?
  echo "status $status, stderr:"
  cat stderr
}

same outcome shellproof --version
same outcome shellproof explain ' two  words, * and "quotes" '
same outcome shellproof run --only '' --no-such-flag
same outcome shellproof-server --no-such-flag

# The pipe reaches its end when the process that holds it is gone.
holder="exec 3>'$work/lifeline'; echo up >&3; exec sleep 100"

# killed FOLDER PROGRAM SIGNAL: the server is running the holder, or the harness has launched it.
killed() {
  local arguments=() status=0
  [[ $2 == shellproof-server ]] || arguments=(run -- sh -c "$holder")
  env --default-signal "$1/$2" "${arguments[@]}" <requests >/dev/null 2>&1 &
  pid=$!
  exec 4>requests
  jq -nc --arg command "$holder" '
    {id: 1, method: "initialize",
      params: {protocolVersion: "2025-11-25", capabilities: {}, clientInfo: {name: "test", version: "1"}}},
    {method: "notifications/initialized"},
    {id: 2, method: "tools/call", params: {name: "run_command", arguments: {$command}}}
    | .jsonrpc = "2.0"' >&4
  exec 5< <(timeout 60 cat lifeline && echo gone)
  read -r _ <&5 || fail "$2 started nothing"
  kill -s "$3" "$pid"
  wait "$pid" 2>/dev/null || status=$?
  pid=
  [[ $(cat <&5) == gone ]] || fail "SIG$3 to $1/$2 left a process behind"
  exec 4>&- 5<&-
  echo "status $status"
}

for program in shellproof shellproof-server; do
  for signal in INT TERM HUP KILL; do same killed "$program" "$signal"; done
done
