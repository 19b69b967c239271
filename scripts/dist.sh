#!/usr/bin/env bash
# Builds what a release publishes for this machine's processor, all from one set of binaries: an
# archive, a wheel, and two npm packages. Needs Linux, micromamba, Python, npm, jq and readelf.
#
# usage: scripts/dist.sh [--windows] DIR
#
#   --windows        build an archive, a wheel and an npm package for Windows on x86-64 instead
#   WINDOWS_PROGRAMS a folder of finished Windows programs, to pack in place of a release build
set -euo pipefail

system=linux
if [[ ${1-} == --windows ]]; then
  system=windows
  shift
fi
if (($# != 1)) || [[ -z $1 || $1 == -* ]]; then
  echo "usage: scripts/dist.sh [--windows] DIR" >&2
  exit 2
fi
out=$(realpath -m -- "$1")

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh
# shellcheck source=scripts/windows-tools.sh
source scripts/windows-tools.sh

readonly PROGRAMS=(shellproof shellproof-server)
machine=$(uname -m)
case "$(uname -s) $machine" in
  'Linux x86_64') npm_cpu=x64 ;;
  'Linux aarch64') npm_cpu=arm64 ;;
  *) fail "packages are built on Linux, for x86-64 and arm64" ;;
esac
target=$machine-unknown-linux-gnu
if [[ $system == windows ]]; then machine=x86_64 target=$WINDOWS_TARGET; fi
for tool in cargo python3 npm jq readelf; do
  command -v "$tool" >/dev/null || fail "$tool is needed"
done
mkdir -p "$out"

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work"/{bin,texts,out}

cargo metadata --locked --format-version 1 --filter-platform "$target" >"$work/metadata.json"
crate=$(jq '.packages[] | select(.name == "shellproof")' "$work/metadata.json")
version=$(jq -r .version <<<"$crate")

# The licences of the crates in the binaries ask that their notices go along.
third_party_licenses() {
  local linked name license manifest
  linked=$(cargo tree --locked --target "$target" --edges normal,no-proc-macro --prefix none --format '{p}' \
    "${PROGRAMS[@]/#/--package=}")
  jq -r --arg linked "$linked" '.packages[] | select(.source) | "\(.name) v\(.version)" as $name
    | select($linked | split("\n") | index($name)) | [$name, .license // "see below", .manifest_path] | @tsv' \
    "$work/metadata.json" | while IFS=$'\t' read -r name license manifest; do
    printf '\n======== %s (%s)\n\n' "$name" "$license"
    find "${manifest%/*}" -maxdepth 1 -type f \( -iname 'licen[sc]e*' -o -iname 'notice*' -o -iname 'copying*' \) \
      -print0 | sort -z | xargs -0r cat
  done
}

archive() {
  local name=shellproof-$version-$system-$machine
  mkdir "$work/$name"
  cp "$work"/{bin,texts}/* "$work/$name"
  tar -czf "$work/out/$name.tar.gz" --owner=0 --group=0 --numeric-owner --sort=name -C "$work" "$name"
}

# wheel MATURIN_OPTION...
wheel() {
  local pin venv program folder=$work/wheel
  pin=$(grep -o 'maturin==[0-9.]*' packaging/wheel/pyproject.toml)
  venv=$TOOLS/${pin/==/-}
  if [[ ! -x $venv/bin/maturin ]]; then
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "$pin"
  fi
  mkdir -p "$folder/src/bin"
  cp packaging/wheel/pyproject.toml "$work"/texts/* "$folder"
  jq -r '"[workspace]", "[package]", ({name, version, description, license, edition}
    | to_entries[] | "\(.key) = \(.value | tojson)")' <<<"$crate" >"$folder/Cargo.toml"
  for program in "${PROGRAMS[@]}"; do echo 'fn main() {}' >"$folder/src/bin/$program.rs"; done
  PROGRAMS_FOLDER=$work/bin CARGO_ENCODED_RUSTFLAGS=-Clinker=$PWD/packaging/wheel/copy-as-linker.sh \
    "$venv/bin/maturin" build --quiet --offline --manifest-path "$folder/Cargo.toml" \
    --target-dir "$folder/target" --out "$work/out" "$@"
}

# npm_package FOLDER MANIFEST, which is a call of a function in manifests.jq
npm_package() {
  jq -L packaging/npm --arg cpu "$npm_cpu" "include \"manifests\"; $2" <<<"$crate" >"$1/package.json"
  (cd "$1" && npm pack --offline --loglevel=error --pack-destination "$work/out" >/dev/null)
}

npm_packages() {
  local program
  mkdir "$work/platform"
  cp -r "$work/bin" "$work"/texts/* "$work/platform"
  npm_package "$work/platform" "platform(.; \$cpu)"
  for program in "${PROGRAMS[@]}"; do install -D packaging/npm/launcher.sh "$work/launcher/bin/$program"; done
  cp "$work"/texts/{README.md,LICENSE} "$work/launcher"
  npm_package "$work/launcher" 'launcher(.)'
}

for_linux() {
  local program
  build_release
  for program in "${PROGRAMS[@]}"; do
    install "$BIN/$program" "$work/bin"
    need_no_newer_glibc "$BIN/$program"
  done
  archive
  wheel --compatibility "manylinux_${OLDEST_GLIBC/./_}"
  npm_packages
}

for_windows() {
  local program built=${WINDOWS_PROGRAMS:-$WINDOWS_BUILDS/$target/release}
  install_windows_toolchain
  [[ -n ${WINDOWS_PROGRAMS-} ]] || cargo_for_windows build --release "${PROGRAMS[@]/#/--package=}"
  for program in "${PROGRAMS[@]}"; do install "$built/$program.exe" "$work/bin"; done
  archive
  PROGRAMS_ENDING=.exe with_windows_rust wheel --target "$target"
  mkdir "$work/platform"
  cp -r "$work/bin" "$work"/texts/* "$work/platform"
  npm_package "$work/platform" 'windows(.)'
}

install -m 644 README.md LICENSE "$work/texts"
third_party_licenses >"$work/texts/THIRD-PARTY-LICENSES"
"for_$system"
bash scripts/action.sh fingerprint >"$work/out/SOURCE"
sums=$(cd "$work/out" && sha256sum -- *)
echo "$sums" >"$work/out/SHA256SUMS"
cp "$work"/out/* "$out"
for file in "$work"/out/*; do echo "$out/${file##*/}"; done
