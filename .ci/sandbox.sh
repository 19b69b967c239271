#!/usr/bin/env bash
# Tests the limits of --sandbox with the server installed from a wheel and from npm, and runs the
# harness through it, all as an ordinary user.
#
# usage: .ci/sandbox.sh DIR    which scripts/dist.sh has filled
set -euo pipefail

dist=$(realpath "${1:?usage: .ci/sandbox.sh DIR}")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh
need_bubblewrap

# Where an ordinary user can reach it.
umask 022
work=$(mktemp -d /tmp/shellproof-sandbox.XXXXXX)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cp .ci/sandbox/*.yaml "$work"

python3 -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet --disable-pip-version-check --no-index --find-links "$dist" shellproof
npm install --offline --cache "$work/npm-cache" --no-audit --no-fund --loglevel=error \
  --global --prefix "$work/npm" "$dist"/*.tgz >/dev/null
for install in venv npm; do
  echo "== sandbox: the limits, from $install"
  SHELLPROOF_TEST_SERVER=$work/$install/bin/shellproof-server \
    cargo test --workspace --test server sandbox:: -- --include-ignored
done

run_harness() {
  as_ordinary_user npm/bin/shellproof run --strict "$@" \
    -- "$work/npm/bin/shellproof-server" --sandbox --config '{config}'
}

cd "$work"
echo "== sandbox: the contract"
run_harness --skip healthcheck --skip restart/in-order --expected-failures expected.yaml
echo "== sandbox: healthchecks, with the network"
run_harness --only healthcheck --only restart/in-order --adapter with-network.yaml
