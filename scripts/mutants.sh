#!/usr/bin/env bash
# Has cargo-mutants break the reference, with the harness alone as the test, and prints the score.
#
# usage: scripts/mutants.sh [OPTION...]    options go to cargo-mutants, such as --iterate or -F REGEX
#   JOBS      mutants at once (default: 5)
#   REPORTS   where to keep the outcomes (default: target/mutants)
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

readonly VERSION=27.1.0 SOURCE=reference/server/src SURVIVORS=fixtures/mutants/survivors.txt
reports=${REPORTS:-target/mutants}
mkdir -p "$reports"

program=$TOOLS/cargo-mutants-$VERSION/bin/cargo-mutants
[[ -x $program ]] || cargo install --locked --debug --root "${program%/bin/*}" "cargo-mutants@$VERSION"
need_bubblewrap
[[ -x $BIN/shellproof ]] || build_release

# Each of cargo-mutants' copies of the tree starts from this build.
export PREBUILT
PREBUILT=$(realpath "$reports")/target
CARGO_INCREMENTAL=1 cargo build --locked --package shellproof-server --target-dir "$PREBUILT"

# Saved output, with its files.rs, is no part of the contract. The rest is not compiled for Linux.
REAL_CARGO=$(command -v cargo) CARGO=$PWD/scripts/mutants-cargo.sh \
  "$program" mutants --package shellproof-server --output "$reports" --jobs "${JOBS:-5}" \
  --baseline skip --timeout 900 --gitignore true --no-shuffle \
  --file "$SOURCE/job/**" --file "$SOURCE/process/**" --file "$SOURCE/before.rs" --file "$SOURCE/before/**" \
  --exclude "$SOURCE/job/saved/**" --exclude files.rs --exclude posix.rs --exclude posix_spawn.rs \
  --exclude "$SOURCE/process/os/windows/**" "$@" >&2 || (($? == 2))

python3 scripts/mutants-score.py "$reports/mutants.out" "$SURVIVORS"
