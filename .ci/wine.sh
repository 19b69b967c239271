#!/usr/bin/env bash
# The stage `windows`: builds into DIR, and runs under Wine all that can run there.
#
# usage: .ci/wine.sh DIR [PART...]    (default: build lint tests verdicts clean_up packages)
set -euo pipefail

out=$(realpath -m "${1:?usage: .ci/wine.sh DIR [PART...]}")
shift
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh
# shellcheck source=scripts/windows-tools.sh
source scripts/windows-tools.sh

readonly PROGRAMS=(shellproof shellproof-server shellproof-flawed-windows)
work=$(mktemp -d)
# That ends every process of this prefix, and no other.
trap 'WINEPREFIX=$out/prefix wineserver --kill 2>/dev/null || true; rm -rf "$work"' EXIT

build() {
  scripts/windows.sh "$out"
  cargo_for_windows build --workspace --bin shellproof-flawed-windows
  install "$WINDOWS_BUILDS/$WINDOWS_TARGET/debug/shellproof-flawed-windows.exe" "$out"
}

lint() {
  cargo_for_windows clippy --workspace "${PROGRAMS[@]/#/--bin=}" --test windows -- -D warnings
}

tests() {
  CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=$out/wine cargo_for_windows test --workspace --test windows
}

verdicts() {
  .ci/windows.sh "$out"
}

# within SECONDS COMMAND...: it succeeds by then.
within() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "not within $1 s: ${*:2}"
    sleep 0.2
  done
}

has_a_probe() {
  pgrep -f "${work##*/}.*shellproof-probe" >/dev/null
}

has_nothing() {
  ! pgrep -f "${work##*/}" >/dev/null
}

# With a server that would stay for ever.
clean_up() {
  local harness
  mkdir "$work/scratch"
  cp "$out/shellproof-flawed-windows.exe" "$work/server.exe"
  "$out/wine" "$out/shellproof.exe" run --scratch-dir "$work/scratch" \
    --only timeout/default --slow -- "$work/server.exe" --flaw ignores-eof </dev/null >/dev/null 2>&1 &
  harness=$!
  within 120 has_a_probe
  kill -KILL "$harness"
  wait "$harness" 2>/dev/null || true
  within 10 has_nothing
  [[ -n $(ls "$work/scratch") ]] || fail "the harness was not killed in the middle of its run"
  "$out/wine" "$out/shellproof.exe" run --scratch-dir "$work/scratch" --tool exec --only snapshot/success
  [[ -z $(ls "$work/scratch") ]] || fail "the next run left $(ls "$work/scratch")"
}

packages() {
  local dist=$work/site/owner/name/releases/download copy
  dist+=/v$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
  WINDOWS_PROGRAMS=$out scripts/dist.sh --windows "$dist"
  python3 -m pip install --quiet --disable-pip-version-check --no-index --find-links "$dist" \
    --platform win_amd64 --only-binary :all: --target "$work/pip" shellproof
  npm install --offline --cache "$work/npm-cache" --no-audit --no-fund --loglevel=error --force \
    --prefix "$work/npm" "$dist"/*.tgz
  through_the_action
  for copy in pip/bin/shellproof.exe npm/node_modules/.bin/shellproof runner/shellproof/bin/shellproof.exe; do
    cmp "$out/shellproof.exe" "$work/$copy"
  done
  cmp "$out/shellproof-server.exe" "$work/pip/bin/shellproof-server.exe"
  cmp "$out/shellproof-server.exe" "$work/npm/node_modules/.bin/shellproof-server"
}

# Its download, as on a Windows runner, from a mock of the releases on loopback.
through_the_action() (
  exec 3< <(exec python3 -u -m http.server --bind 127.0.0.1 --directory "$work/site" 0 2>/dev/null)
  mock=$!
  trap 'kill "$mock"' EXIT
  read -r _ _ _ _ _ port _ <&3
  mkdir "$work/runner"
  OSTYPE=msys no_proxy=127.0.0.1 GITHUB_SERVER_URL=http://127.0.0.1:$port SHELLPROOF_REPOSITORY=owner/name \
    RUNNER_TEMP=$work/runner GITHUB_OUTPUT=$work/runner/output bash scripts/action.sh download
)

(($#)) || set -- build lint tests verdicts clean_up packages
for part; do
  echo "== wine: $part (at $SECONDS s)"
  "$part"
done
