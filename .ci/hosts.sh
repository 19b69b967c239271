#!/usr/bin/env bash
# Runs real hosts against a scripted model, each set up with its snippet from docs/hosts.md, and
# checks what the model is shown. Needs Linux and Python 3.11.
#
# usage: .ci/hosts.sh [claude] [codex] [gemini] [opencode]    (default: all)
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=.ci/hosts/common.sh
source .ci/hosts/common.sh

declare -rA PACKAGE_OF=(
  [claude]=@anthropic-ai/claude-code@2.1.358
  [codex]=@openai/codex@0.177.3 [gemini]=@google/gemini-cli@0.72.0 [opencode]=opencode-ai@1.19.5
)
declare -rA HEADING_OF=([claude]='Claude Code' [codex]=Codex [gemini]='Gemini CLI' [opencode]=opencode)

work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT

lint() {
  local pins venv
  mapfile -t pins < <(grep -E '^(mypy|ruff)==' .ci/clients/requirements.txt)
  venv=$TOOLS/linters-$(cksum <<<"${pins[*]}" | cut -d' ' -f1)
  if [[ ! -e $venv/installed ]]; then
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "${pins[@]}"
    touch "$venv/installed"
  fi
  "$venv/bin/ruff" check --no-cache .ci/hosts .ci/gateway scripts
  "$venv/bin/ruff" format --no-cache --check .ci/hosts .ci/gateway scripts
  "$venv/bin/mypy" --strict --cache-dir "$venv/cache" .ci/hosts .ci/gateway scripts/*.py
}

need_node() {
  if ! node -e 'process.exit(parseInt(process.versions.node) >= 20 ? 0 : 1)' 2>/dev/null; then
    from_conda_forge node-22 nodejs=22
    PATH=$TOOLS/node-22/bin:$PATH
  fi
}

# install_host HOST FOLDER
install_host() {
  [[ ! -e $2/installed ]] || return 0
  mkdir -p "$2"
  npm install --prefix "$2" --ignore-scripts --no-audit --no-fund --loglevel=error "${PACKAGE_OF[$1]}"
  # These install scripts are needed: each picks the binary that suits the processor.
  [[ $1 != claude ]] || node "$2/node_modules/@anthropic-ai/claude-code/install.cjs"
  [[ $1 != opencode ]] || node "$2/node_modules/opencode-ai/postinstall.mjs"
  touch "$2/installed"
}

check_host() {
  local host=$1 version=${PACKAGE_OF[$1]##*@} scratch=$work/$1 node python
  local installed=$TOOLS/$host-$version
  grep -qF "${HEADING_OF[$host]} $version" docs/hosts.md ||
    fail "docs/hosts.md does not name $host $version"
  install_host "$host" "$installed"
  mkdir -p "$scratch"/{home,project,tmp}
  snippet "${HEADING_OF[$host]}" "$scratch/project" >"$scratch/snippet"
  # A version manager's shim would not work with another HOME.
  node=$(node --print process.execPath)
  python=$(python3 -c 'import sys; print(sys.executable)')

  echo "== $host $version"
  # The network has only loopback, and whatever a failed check leaves ends with the namespace.
  # Bubblewrap's own /proc is partly masked, and the server's sandbox could mount none in it.
  env -i HOME="$scratch/home" TMPDIR="$scratch/tmp" LANG=C.UTF-8 \
    PATH="$installed/node_modules/.bin:$(realpath "$BIN"):${node%/*}:/usr/bin:/bin" \
    unshare --map-current-user --pid --kill-child --mount-proc \
    "$(command -v bwrap)" --ro-bind / / --bind "$scratch" "$scratch" --dev /dev --bind /proc /proc \
    --unshare-net --die-with-parent --chdir "$scratch/project" \
    "$python" -B "$PWD/.ci/hosts/check.py" "$host" "$scratch/snippet"
}

(($#)) || set -- claude codex gemini opencode
for host; do
  [[ -v PACKAGE_OF[$host] ]] || fail "no host $host; there are: ${!PACKAGE_OF[*]}"
done
[[ -x $BIN/shellproof-server ]] || fail "no $BIN/shellproof-server; run: cargo build --release"
lint
need_node
need_bubblewrap
for host; do
  check_host "$host"
done
