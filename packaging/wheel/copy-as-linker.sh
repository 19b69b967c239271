#!/usr/bin/env bash
# maturin packs only what cargo links for it. So it is given a crate of empty programs, and this as
# the linker, which puts the finished binary of the same name in the place of each.
set -euo pipefail

while [[ $1 != -o ]]; do shift; done
cp "$PROGRAMS_FOLDER/$CARGO_BIN_NAME${PROGRAMS_ENDING-}" "$2"
