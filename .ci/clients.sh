#!/usr/bin/env bash
# Drives the built server with the official TypeScript and Python SDK clients, each in both
# protocol eras, after linting and type-checking those clients. Needs Node 20.19 and Python 3.11.
#
#   BIN    the folder that holds shellproof-server (default: target/release)
#   TOOLS  a cache for installs, outside the repository
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
sources=$root/.ci/clients
server=$(cd "${BIN:-$root/target/release}" && pwd)/shellproof-server
if [[ ! -x $server ]]; then
    echo "no $server; run: cargo build --release" >&2
    exit 2
fi

# A changed pin gets a fresh folder.
pins=$(cat "$sources/package.json" "$sources/requirements.txt" | cksum | cut -d' ' -f1)
work=${TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/shellproof}/clients-$pins
mkdir -p "$work"
cp "$sources"/* "$work"
cd "$work"
if [[ ! -e installed ]]; then
    npm install --ignore-scripts --no-audit --no-fund --loglevel=error
    python3 -m venv venv
    venv/bin/pip install --quiet --disable-pip-version-check --requirement requirements.txt
    touch installed
fi

node_modules/.bin/oxlint --deny-warnings client.ts
node_modules/.bin/tsc
venv/bin/ruff check client.py
venv/bin/ruff format --check client.py
venv/bin/mypy --strict client.py

for revision in 2025-11-25 2026-07-28; do
    timeout 60 node built/client.js "$server" "$revision"
    timeout 60 venv/bin/python client.py "$server" "$revision"
done
