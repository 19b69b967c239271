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

as_ordinary_user() {
  if ((EUID == 0)); then HOME=/nonexistent setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; else "$@"; fi
}

# The oldest glibc on which release binaries run.
OLDEST_GLIBC=2.17

# Prints the folder that holds that glibc, laid out as a root file system.
old_glibc() {
  local machine
  machine=$(uname -m)
  from_conda_forge "sysroot-$OLDEST_GLIBC" "sysroot_linux-${machine/x86_64/64}=$OLDEST_GLIBC" >&2 || return
  echo "$TOOLS/sysroot-$OLDEST_GLIBC/$machine-conda-linux-gnu/sysroot"
}

# Linked against the old glibc, so that the binaries which CI tests are those that are packaged.
build_release() {
  local root option flags=
  root=$(old_glibc) || return
  # The system's libgcc_s, which is not shipped, needs the system's glibc.
  for option in "--sysroot=$root" "-B$root/usr/lib64" "-L$root/usr/lib64" -Wl,--allow-shlib-undefined; do
    flags+="'-Clink-arg=$option',"
  done
  cargo build --release --locked --workspace --config "build.rustflags=[$flags]"
}

# need_no_newer_glibc BINARY
need_no_newer_glibc() {
  local needs newest
  needs=$(readelf --version-info --wide "$1") || fail "$1 is no Linux binary"
  # A name such as GLIBC_ABI_DT_RELR sorts after every number, and no old glibc has it.
  newest=$({ echo "$OLDEST_GLIBC"; sed -n 's/.*Name: GLIBC_\([^ ]*\).*/\1/p' <<<"$needs"; } | sort -V | tail -1)
  [[ $newest == "$OLDEST_GLIBC" ]] ||
    fail "$1 needs glibc $newest, not $OLDEST_GLIBC; flags in RUSTFLAGS or a cargo config replace ours"
}

# from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
  local prefix=$TOOLS/$1
  [[ ! -e $prefix/installed ]] || return 0
  command -v micromamba >/dev/null || fail "micromamba is needed to install ${*:2}"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${@:2}" || return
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
