#!/usr/bin/env bash
# Shows that the bubblewrap recipe in docs/hosts.md confines the server, and that the server keeps
# the contract inside it. Needs Linux and Python 3.11.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=.ci/hosts/common.sh
source .ci/hosts/common.sh

[[ -x $BIN/shellproof-server ]] || fail "no $BIN/shellproof-server; run: cargo build --release"
PATH=$(realpath "$BIN"):$PATH
need_bubblewrap

# Not in /tmp, where a write beside the project would succeed, in the sandbox's own /tmp.
work=$(mktemp -d -p /var/tmp)
trap 'rm -rf "$work"' EXIT
project=$work/project
mkdir "$project"
snippet 'Confining the server' "$project" >"$work/recipe"
sed 's/--unshare-all/& --share-net/' "$work/recipe" >"$work/recipe-with-network"
chmod +x "$work"/recipe*

# run_harness RECIPE OPTION...: with its scratch folder in the project, the probe is in reach.
run_harness() {
  shellproof run --strict --scratch-dir "$project" "${@:2}" -- "$work/$1" --config '{config}'
}

echo "== confined: the limits"
timeout 60 python3 .ci/hosts/sandbox.py "$project" "$work/recipe" "$work/recipe-with-network"
echo "== confined: the contract"
run_harness recipe --skip healthcheck --expected-failures .ci/hosts/confined-expected.yaml
echo "== confined: healthchecks, whose ports the harness opens outside the sandbox"
run_harness recipe-with-network --only healthcheck
