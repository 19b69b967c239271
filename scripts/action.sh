#!/usr/bin/env bash
# The steps of action.yml. It runs on other people's runners, so it keeps to bash 3.2.
#
# usage: scripts/action.sh download | build | run | fingerprint
#
#   SHELLPROOF_REPOSITORY  the action's own owner/name; empty for `uses: ./`
set -eo pipefail

source_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
prefix=$RUNNER_TEMP/shellproof
system=linux ending=
case $OSTYPE in msys* | cygwin*) system=windows ending=.exe ;; esac
# The repository's symlinks. On Windows each may be a file that holds its target's path.
read -ra links < <(cd "$source_folder" && echo conformance/{adapters,snapshots,excerpts/*})

fail() {
  echo "::error title=shellproof::$*" >&2
  exit 1
}

sha256=(sha256sum)
[[ $OSTYPE != darwin* ]] || sha256=(shasum -a 256)

digest() {
  "${sha256[@]}" | cut -d' ' -f1
}

# Of all that the binaries are built from. A release serves any ref whose fingerprint is the same.
fingerprint() (
  cd "$source_folder"
  find Cargo.toml Cargo.lock conformance reference fixtures \
    \( -name node_modules -o -name __pycache__ \) -prune -o -type f -exec "${sha256[@]}" {} + |
    sed 's/^\([0-9a-f]*\) \*/\1  /' | grep -vE "  ($(IFS='|' && echo "${links[*]}"))(/|$)" |
    LC_ALL=C sort | digest
)

c_library() {
  local name
  if [[ $OSTYPE == darwin* ]]; then
    name="macos $(sw_vers -productVersion)"
  elif [[ $system == windows ]]; then
    name=windows
  elif ! name=$(getconf GNU_LIBC_VERSION 2>/dev/null); then
    # musl's ldd prints its version and fails.
    name="musl $({ ldd 2>&1 || true; } | sed -n 's/^Version //p')"
  fi
  echo "${name// /-}"
}

# get URL FILE: false if there is no such file. Any other trouble must not pass for that.
get() {
  local status
  status=$(curl --silent --show-error --location --retry 3 --connect-timeout 30 --max-time 300 \
    --write-out '%{http_code}' --output "$2" "$1") || fail "cannot download $1"
  [[ $status == 200 || $status == 404 ]] || fail "cannot download $1: HTTP $status"
  [[ $status == 200 ]]
}

none_because() {
  echo "No released binary serves, since $1."
  echo "cache-key=shellproof-$(uname -m)-$library-$source" >>"$GITHUB_OUTPUT"
  exit 0
}

# Installs the released binary, or else gives the output `cache-key`, for a build.
download() {
  local library source version release name expected
  library=$(c_library)
  source=$(fingerprint)
  version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$source_folder/Cargo.toml")
  release=$GITHUB_SERVER_URL/$SHELLPROOF_REPOSITORY/releases/download/v$version
  name=shellproof-$version-$system-$(uname -m)
  work=$(mktemp -d "$RUNNER_TEMP/shellproof-download.XXXXXX")
  trap 'rm -rf "$work"' EXIT

  [[ -n $SHELLPROOF_REPOSITORY ]] || none_because "the action runs from a local folder"
  [[ $library == glibc-* || $library == windows ]] || none_because "the C library is $library"
  get "$release/SOURCE" "$work/SOURCE" || none_because "v$version is not released"
  [[ $(<"$work/SOURCE") == "$source" ]] || none_because "this ref's source is not that of v$version"
  get "$release/SHA256SUMS" "$work/SHA256SUMS" || fail "v$version has no SHA256SUMS"
  expected=$(awk -v file="$name.tar.gz" '$2 == file { print $1 }' "$work/SHA256SUMS")
  [[ -n $expected ]] || none_because "v$version has no $name.tar.gz"
  get "$release/$name.tar.gz" "$work/archive" || fail "v$version lists $name.tar.gz, but it is missing"
  [[ $(digest <"$work/archive") == "$expected" ]] || fail "$name.tar.gz does not match its checksum"

  # To tar, a drive's letter would name a host.
  (cd "$work" && tar -xzf archive)
  mkdir -p "$prefix/bin"
  mv "$work/$name/shellproof$ending" "$prefix/bin"
  echo "Installed $release/$name.tar.gz"
}

mend_links() {
  local link target
  for link in "${links[@]}"; do
    [[ -f $link && ! -L $link && $(head -c 3 "$link") == ../ ]] || continue
    target=${link%/*}/$(<"$link")
    rm "$link"
    cp -R "$target" "$link"
  done
}

build() {
  command -v cargo >/dev/null ||
    fail "shellproof must be built from source here; install Rust in an earlier step, or use a release's tag"
  cd "$source_folder"
  [[ $system != windows ]] || mend_links
  cargo install --locked --force --path conformance --root "$prefix" --target-dir "$RUNNER_TEMP/shellproof-build"
}

run() {
  local reports options=() server=() status=0
  reports=$(mktemp -d "$RUNNER_TEMP/shellproof-reports.XXXXXX")
  printf 'json=%s\njunit=%s\n' "$reports/report.json" "$reports/junit.xml" >>"$GITHUB_OUTPUT"
  eval "options=($SHELLPROOF_OPTIONS)"
  eval "server=($SHELLPROOF_SERVER)"
  if [[ -n $SHELLPROOF_EXPECTED ]]; then options+=(--expected-failures "$SHELLPROOF_EXPECTED"); fi
  "$prefix/bin/shellproof$ending" run --json "$reports/report.json" --junit "$reports/junit.xml" \
    --markdown "$reports/summary.md" "${options[@]}" -- "${server[@]}" || status=$?
  if [[ -e $reports/summary.md ]]; then cat "$reports/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
  exit "$status"
}

case $1 in
  download | build | run | fingerprint) "$1" ;;
  *) fail "usage: scripts/action.sh download | build | run | fingerprint" ;;
esac
