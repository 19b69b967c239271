#!/usr/bin/env bash
# Installs what scripts/dist.sh built, offline and with no Rust on PATH, and checks a server with it.
#
# usage: .ci/installs.sh DIR
set -euo pipefail

dist=$(realpath "${1:?usage: .ci/installs.sh DIR}")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

repository=$PWD
old_root=$(old_glibc)
# The system's libgcc_s would not load beside the old glibc.
from_conda_forge libgcc libgcc=14

# Where an ordinary user can reach it.
umask 022
work=$(mktemp -d /tmp/shellproof-installs.XXXXXX)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"

hide_rust() {
  local folder folders
  mkdir path
  IFS=: read -ra folders <<<"$PATH"
  for folder in "${folders[@]}"; do
    [[ $folder != /* || ! -d $folder ]] ||
      find "$folder/" -mindepth 1 -maxdepth 1 ! -name 'cargo*' ! -name 'rust*' -exec ln -s -t path {} + 2>/dev/null ||
      true # A name that an earlier folder had.
  done
  export PATH=$work/path
  ! command -v cargo rustc || fail "Rust is still on PATH"
}

npm_install() {
  npm install --offline --cache "$work/npm-cache" --no-audit --no-fund --loglevel=error "$@" >/dev/null
}

# passes COMMAND...: a run, of which only the last line matters unless it fails.
passes() {
  local report
  report=$("$@" 2>&1) || fail "$report"$'\n'"failed: $*"
  tail -1 <<<"$report"
}

hide_rust
(cd "$dist" && sha256sum --check --quiet SHA256SUMS)

echo "== installs: the archive, the wheel and the npm packages"
mkdir archive
tar -xzf "$dist"/shellproof-*.tar.gz -C archive --strip-components 1
python3 -m venv venv
venv/bin/python -m pip install --quiet --disable-pip-version-check --no-index --find-links "$dist" shellproof
npm_install --prefix 'my project' "$dist"/*.tgz
npm_install --global --prefix global "$dist"/*.tgz
for program in shellproof shellproof-server; do
  for copy in archive venv/bin 'my project'/node_modules/shellproof-linux-*/bin; do
    cmp "$BIN/$program" "$copy/$program"
  done
  for folder in archive venv/bin 'my project'/node_modules/.bin global/bin; do
    [[ $(as_ordinary_user "$folder/$program" --version) == "$("$BIN/$program" --version)" ]] ||
      fail "$folder/$program does not run"
  done
done
for package in "$dist"/*.tgz; do
  tar -xzOf "$package" package/package.json | jq -e 'has("scripts") | not' >/dev/null || fail "$package has scripts"
done

echo "== installs: from the wheel"
passes venv/bin/shellproof run --strict --only snapshot --only shutdown -- "$work/venv/bin/shellproof-server" --config '{config}'

echo "== installs: from npm, as an ordinary user"
launchers="$work/my project/node_modules/.bin"
passes as_ordinary_user "$launchers/shellproof" run --strict --only snapshot --only shutdown \
  -- "$launchers/shellproof-server" --config '{config}'
(cd 'my project' && passes npx --offline --cache "$work/npm-cache" shellproof run --tool run_command --only snapshot/success)

echo "== installs: the launcher"
"$repository/.ci/launcher.sh" "$launchers"
npm_install --prefix bare "$dist"/shellproof-[0-9]*.tgz
refusal=$(bare/node_modules/.bin/shellproof --version 2>&1) && fail "the launcher ran without binaries"
[[ $refusal == *shellproof-linux-*missing* ]] || fail "without binaries: $refusal"

echo "== installs: on glibc $OLDEST_GLIBC"
on_old_glibc=(env LD_BIND_NOW=1 "$old_root/lib64/ld-$OLDEST_GLIBC.so" --library-path "$old_root/lib64:$TOOLS/libgcc/lib")
"${on_old_glibc[@]}" archive/shellproof --version
passes archive/shellproof run --strict --tool run_command --only 'snapshot/success*' --only 'snapshot/signal-*' \
  -- "${on_old_glibc[@]}" "$work/archive/shellproof-server"
refusal=$(OLDEST_GLIBC=2.3 need_no_newer_glibc archive/shellproof 2>&1) && fail "a newer glibc went unnoticed"
[[ $refusal == *"needs glibc 2.1"* ]] || fail "for a newer glibc: $refusal"

echo "== installs: a host name resolves"
export SHELLPROOF_TOKEN=only-for-this-test-0123456789abcdef
passes archive/shellproof run --strict --only snapshot/success --url 'http://localhost:{port}/mcp' \
  --header "Authorization: Bearer $SHELLPROOF_TOKEN" --arg server_id=1 \
  -- "$BIN/shellproof-gateway" --listen '127.0.0.1:{port}' -- "$work/archive/shellproof-server"
