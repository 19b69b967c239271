#!/usr/bin/env bash
# Proves the gateway: the contract over HTTP and through a real sshd, a link cut mid-call, and the
# official MCP conformance suite.
#
# usage: .ci/gateway.sh [contract] [ssh-contract] [cut-link] [official-suite]    (default: all)
#   BIN     the folder of release binaries
#   TOOLS   a cache folder for installs, outside the repository
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
BIN=$(realpath "${BIN:-$here/../target/release}")
TOOLS=${TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/shellproof-tools}

readonly NODE_VERSION=22.22.3
readonly SUITE_VERSION=0.2.0-alpha.12
readonly SCENARIOS=(tools-list server-initialize ping dns-rebinding-protection http-header-validation)
readonly PATIENCE_SECONDS=30

work=$(mktemp -d)
token=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')

clean_up() {
  local pid
  for pid in $(jobs -pr); do kill "$pid" || true; done
  wait
  rm -rf "$work"
}
trap clean_up EXIT

fail() {
  echo "gateway.sh: $*" >&2
  tail -n 20 "$work"/*.log >&2 || true
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# await_match FILE PATTERN: prints the first match, once there is one.
await_match() {
  local deadline=$((SECONDS + PATIENCE_SECONDS))
  until grep -Eos -m1 "$2" "$1"; do
    ((SECONDS < deadline)) || fail "$1 never showed: $2"
    sleep 0.05
  done
}

# start_gateway NAME SERVER...: sets `url`.
start_gateway() {
  local log=$work/$1.log
  shift
  SHELLPROOF_TOKEN=$token "$BIN/shellproof-gateway" --listen 127.0.0.1:0 -- "$@" 2>"$log" &
  url=$(await_match "$log" 'http://127\.0\.0\.1:[0-9]+/mcp')
}

# exec_script SCRIPT: runs it on server 1 through the gateway at `url`, and prints the reply.
exec_script() {
  curl --silent --show-error --fail --noproxy '*' --max-time "$PATIENCE_SECONDS" "$url" \
    -H "Authorization: Bearer $token" -H 'Content-Type: application/json' \
    -H 'Accept: application/json, text/event-stream' \
    -H 'MCP-Protocol-Version: 2026-07-28' -H 'Mcp-Method: tools/call' -H 'Mcp-Name: exec' \
    --data @- <<EOF
{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {
  "name": "exec",
  "arguments": {"server_id": 1, "cmd": "sh", "args": ["-c", "$1"], "timeout_seconds": 120},
  "_meta": {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {}}}}
EOF
}

# run_harness [OPTION...] -- SERVER...
run_harness() {
  local options=()
  while [[ $1 != -- ]]; do
    options+=("$1")
    shift
  done
  SHELLPROOF_TOKEN=$token "$BIN/shellproof" run --strict "${options[@]}" \
    --url 'http://127.0.0.1:{port}/mcp' --header "Authorization: Bearer $token" --arg server_id=1 \
    -- "$BIN/shellproof-gateway" --listen '127.0.0.1:{port}' "$@"
}

install_sshd() {
  if [[ ! -x /usr/sbin/sshd ]] || ! command -v ssh >/dev/null; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq --no-install-recommends openssh-server openssh-client
  fi
  # Only an sshd that runs as root needs this folder.
  ((EUID != 0)) || mkdir -p /run/sshd
}

# Starts sshd on loopback, as this user and with throwaway keys. `ssh -F $work/ssh_config far`
# then reaches it.
start_sshd() {
  [[ ! -e $work/ssh_config ]] || return 0
  install_sshd
  local key port
  for key in host_key user_key; do ssh-keygen -q -t ed25519 -N '' -f "$work/$key"; done
  port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  # Dozens of logins come at once. With the user's own HOME each would run their shell's start-up
  # files, where a tool such as pyenv makes them queue for a lock.
  /usr/sbin/sshd -D -e -f "$here/gateway/sshd_config" -h "$work/host_key" -p "$port" \
    -o "AuthorizedKeysFile=$work/user_key.pub" -o "SetEnv=HOME=$work" 2>"$work/sshd.log" &
  await_match "$work/sshd.log" 'Server listening' >/dev/null
  echo "[127.0.0.1]:$port $(<"$work/host_key.pub")" >"$work/known_hosts"
  cat >"$work/ssh_config" <<EOF
Host far
  HostName 127.0.0.1
  Port $port
  IdentityFile $work/user_key
  IdentitiesOnly yes
  UserKnownHostsFile $work/known_hosts
  KexAlgorithms curve25519-sha256
  BatchMode yes
EOF
}

contract() {
  run_harness -- "$BIN/shellproof-server" --config '{config}'
}

ssh_contract() {
  start_sshd
  run_harness --only timeout --only truncation --only reaping --only detach \
    -- ssh -F "$work/ssh_config" far "${BIN@Q}/shellproof-server" --config "'{config}'"
}

# Each far process inherits a lock, so a lock that comes free shows that they are all gone.
cut_link() {
  start_sshd
  # shellcheck disable=SC2016 # The inner shell expands these.
  start_gateway cut-link sh -c 'echo $$ >"$0" && exec "$@"' "$work/ssh.pid" \
    ssh -F "$work/ssh_config" far flock "$work/server.lock" "${BIN@Q}/shellproof-server"
  local tree="exec 9>$work/tree.lock; flock 9; trap '' TERM HUP; sleep 100 & timeout 100 sleep 100 &"
  exec_script "$tree echo started >>$work/runs; wait" >"$work/reply.json" &
  local call=$! lock
  await_match "$work/runs" started >/dev/null
  for lock in tree server; do
    if flock --nonblock "$work/$lock.lock" true; then fail "the far $lock never held its lock"; fi
  done

  kill -KILL "$(<"$work/ssh.pid")"
  wait "$call" || fail "the call got no reply"
  grep -q 'fate_unknown: ' "$work/reply.json" || fail "not fate_unknown: $(<"$work/reply.json")"
  for lock in tree server; do
    flock --wait 10 "$work/$lock.lock" true || fail "the far $lock outlived the link"
  done
  [[ $(exec_script 'echo back') == *'"stdout":"back\n"'* ]] || fail "the gateway did not reconnect"
  [[ $(<"$work/runs") == started ]] || fail "the command was sent again"
  echo "fate unknown, nothing left running, nothing resent, reconnected"
}

install_suite() {
  local version node=$TOOLS/node-$NODE_VERSION suite=$TOOLS/mcp-conformance-$SUITE_VERSION
  version=$(node --version 2>/dev/null || echo v0)
  version=${version#v}
  if ((${version%%.*} < 22)); then
    if [[ ! -x $node/bin/node ]]; then
      command -v micromamba >/dev/null || fail "the suite needs Node 22, or micromamba to get it"
      micromamba create --yes --quiet --prefix "$node" --channel conda-forge "nodejs=$NODE_VERSION"
    fi
    PATH=$node/bin:$PATH
  fi
  conformance=$suite/node_modules/.bin/conformance
  [[ -x $conformance ]] || npm install --ignore-scripts --no-audit --no-fund --prefix "$suite" \
    "@modelcontextprotocol/conformance@$SUITE_VERSION"
}

# The suite cannot send a token, and the gateway cannot do without one, so a proxy adds it.
official_suite() {
  install_suite
  start_gateway official-suite "$BIN/shellproof-server"
  SHELLPROOF_TOKEN=$token python3 "$here/gateway/add_token.py" "$url" >"$work/proxy.log" 2>&1 &
  local proxy scenario
  proxy=$(await_match "$work/proxy.log" 'http://127\.0\.0\.1:[0-9]+/mcp')
  for scenario in "${SCENARIOS[@]}"; do
    # A scenario that skips its checks exits 0 too, so count them.
    if ! (cd "$work" && "$conformance" server --url "$proxy" --scenario "$scenario") \
      >"$work/suite.out" 2>&1 || ! grep -Eq 'Passed: [1-9].*, 0 failed' "$work/suite.out"; then
      cat "$work/suite.out"
      fail "the official scenario $scenario failed"
    fi
    echo "$scenario: $(grep 'Passed: ' "$work/suite.out")"
  done
}

(($#)) || set -- contract ssh-contract cut-link official-suite
for step; do
  echo "== gateway: $step"
  case $step in
    contract) contract ;;
    ssh-contract) ssh_contract ;;
    cut-link) cut_link ;;
    official-suite) official_suite ;;
    *) fail "unknown step $step" ;;
  esac
done
