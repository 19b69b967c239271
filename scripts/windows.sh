#!/usr/bin/env bash
# Builds shellproof.exe and shellproof-server.exe on Debian for x86-64, and a launcher that runs
# them under Wine: DIR/wine DIR/shellproof.exe run. It installs what it needs.
#
# usage: scripts/windows.sh DIR
set -euo pipefail

if (($# != 1)) || [[ -z $1 || $1 == -* ]]; then
  echo "usage: scripts/windows.sh DIR" >&2
  exit 2
fi
out=$(realpath -m -- "$1")

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh
# shellcheck source=scripts/windows-tools.sh
source scripts/windows-tools.sh

# Wine's own files, in a folder that no other Wine uses.
make_prefix() {
  local system=$out/prefix/drive_c/windows/system32
  [[ ! -e $out/prefix/ready ]] || return 0
  "$out/wine" wineboot --init </dev/null >"$out/wineboot.log" 2>&1 || fail "Wine does not start: $(<"$out/wineboot.log")"
  WINEPREFIX=$out/prefix wineserver --wait
  rm "$out/wineboot.log"
  # Wine's PowerShell runs nothing, and exits with 0.
  rm -rf "$system/WindowsPowerShell"
  "$WINDOWS_CC" -shared -o "$system/bcryptprimitives.dll" scripts/wine/bcryptprimitives.c -ladvapi32
  touch "$out/prefix/ready"
}

[[ $(uname -sm) == 'Linux x86_64' ]] || fail "Wine needs Linux on x86-64; on Windows, build with cargo"
mkdir -p "$out"
install_windows_toolchain
from_debian wine wine wine64
cargo_for_windows build --workspace --bin shellproof --bin shellproof-server
install "$WINDOWS_BUILDS/$WINDOWS_TARGET"/debug/{shellproof,shellproof-server}.exe "$out"
install scripts/wine/launcher.sh "$out/wine"
make_prefix
printf '%s\n' "$out"/{shellproof.exe,shellproof-server.exe,wine}
