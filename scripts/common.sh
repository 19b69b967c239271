# shellcheck shell=bash
# What the scripts share. Source it from the repository's root.
#
#   BIN     the folder of release binaries
#   TOOLS   a cache for installs, outside the repository

export BIN=${BIN:-$(realpath -m "${CARGO_TARGET_DIR:-target}/release")}
export TOOLS=${TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/shellproof-tools}

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

build_release() {
  cargo build --release --locked --workspace
}

# from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
  local prefix=$TOOLS/$1
  [[ ! -e $prefix/installed ]] || return 0
  command -v micromamba >/dev/null || fail "micromamba is needed to install ${*:2}"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${@:2}"
  touch "$prefix/installed"
}

need_bubblewrap() {
  if ! command -v bwrap >/dev/null; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq bubblewrap
  fi
  bwrap --ro-bind / / --unshare-all true || fail "this user may not create namespaces"
}

# shellcheck source=scripts/servers.sh
source scripts/servers.sh
