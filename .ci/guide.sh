#!/usr/bin/env bash
# Follows docs/guide.md in a copy of the examples, with the built binaries in place of an install.
# Needs Node 20.19, Python 3.11 and git.
#
# usage: .ci/guide.sh
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git ls-files -z reference/examples | xargs -0 cp --parents --target-directory "$work"
git init --quiet "$work"
PATH=$BIN:$PATH env -u GITHUB_ACTIONS python3 -B scripts/check_guide.py docs/guide.md "$work"
