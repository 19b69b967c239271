#!/usr/bin/env bash
# Runs the action's steps against a mock of a repository's releases, on loopback.
#
# usage: .ci/action.sh DIR    (what scripts/dist.sh built)
set -euo pipefail

dist=$(realpath "${1:?usage: .ci/action.sh DIR}")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

action=$PWD/scripts/action.sh
work=$(mktemp -d)
mock=
trap '[[ -z $mock ]] || kill "$mock"; rm -rf "$work"' EXIT
cd "$work"

version=$("$BIN/shellproof" --version)
release=$work/site/owner/name/releases/download/v${version##* }
mkdir site
exec 3< <(exec python3 -u -m http.server --bind 127.0.0.1 --directory site 0 2>/dev/null)
mock=$!
read -r _ _ _ _ _ port _ <&3

export no_proxy=127.0.0.1 GITHUB_SERVER_URL=http://127.0.0.1:$port SHELLPROOF_REPOSITORY=owner/name
export RUNNER_TEMP=$work/runner GITHUB_OUTPUT=$work/runner/output GITHUB_STEP_SUMMARY=$work/runner/summary
installed=$RUNNER_TEMP/shellproof/bin/shellproof

# A fresh runner, and a sound release for the case to spoil.
case_of() {
  echo "== action: $1"
  rm -rf "$RUNNER_TEMP" "$release"
  mkdir -p "$RUNNER_TEMP" "$release"
  touch "$GITHUB_OUTPUT"
  cp "$dist"/{SOURCE,SHA256SUMS,*.tar.gz} "$release"
}

output() {
  sed -n "s/^$1=//p" "$GITHUB_OUTPUT" | tail -1
}

# step NAME STATUS TEXT: the step ends so, and says that.
step() {
  local said status=0
  said=$(bash "$action" "$1" 2>&1) || status=$?
  [[ $status == "$2" && $said == *"$3"* ]] || fail "$1 gave $status, not $2 with \"$3\": $said"
}

builds_since() {
  step download 0 "$1"
  [[ -n $(output cache-key) && ! -e $installed ]] || fail "no build was asked for"
}

refuses() {
  step download 1 "$1"
  [[ -z $(output cache-key) && ! -e $installed ]] || fail "it went on after: $1"
}

case_of "a release is installed"
step download 0 Installed
cmp "$BIN/shellproof" "$installed"
[[ -z $(output cache-key) ]] || fail "a build was asked for as well"

echo "== action: the inputs and outputs"
SHELLPROOF_OPTIONS="--tool run_command --only 'snapshot/signal-*'" step run 0 ""
jq -e '.summary.pass > 0' "$(output json)" >/dev/null
grep -q snapshot/signal-kill "$(output junit)"
[[ -s $GITHUB_STEP_SUMMARY ]] || fail "no job summary"
echo '{format: 1, expected: [{id: snapshot/signal-kill, reason: Mended since.}]}' >'known breaches.yaml'
SHELLPROOF_SERVER="env 'A=two words' '$BIN/shellproof-server'" \
  SHELLPROOF_OPTIONS='--tool run_command --only snapshot/signal-kill' \
  SHELLPROOF_EXPECTED='known breaches.yaml' step run 1 snapshot/signal-kill
jq -e '(.stale_expectations | length > 0) and (.server.command | tostring | contains("A=two words"))' \
  "$(output json)" >/dev/null

case_of "a changed archive"
echo >>"$(echo "$release"/*.tar.gz)"
refuses "does not match its checksum"

case_of "a missing archive"
rm "$release"/*.tar.gz
refuses "it is missing"

case_of "no checksums"
rm "$release/SHA256SUMS"
refuses "has no SHA256SUMS"

case_of "no release"
rm -r "$release"
builds_since "is not released"
key=$(output cache-key)
[[ $key == *"$(getconf GNU_LIBC_VERSION | tr ' ' -)"* ]] || fail "$key does not name the C library"

case_of "none for this processor"
sed -i /tar.gz/d "$release/SHA256SUMS"
builds_since "has no shellproof-"

case_of "a local action"
SHELLPROOF_REPOSITORY='' builds_since "local folder"

case_of "another C library"
mkdir musl
printf '#!/bin/sh\nexit 1\n' >musl/getconf
printf '#!/bin/sh\necho "musl libc\nVersion 1.2.5" >&2\nexit 1\n' >musl/ldd
chmod +x musl/*
PATH=$work/musl:$PATH builds_since musl-1.2.5
[[ $(output cache-key) == *musl-1.2.5* ]] || fail "the key does not name the C library"

case_of "a ref with other source, which is small enough to build here"
mkdir -p other/{scripts,conformance/src,reference,fixtures}
cp "$action" other/scripts
printf '[workspace]\nmembers = ["conformance"]\n[workspace.package]\nversion = "%s"\n' "${version##* }" >other/Cargo.toml
printf '[package]\nname = "shellproof"\nversion.workspace = true\n' >other/conformance/Cargo.toml
echo 'fn main() { println!("built here") }' >other/conformance/src/main.rs
cargo generate-lockfile --quiet --offline --manifest-path other/Cargo.toml
action=$work/other/scripts/action.sh
builds_since "source is not that of"
[[ $(output cache-key) != "$key" ]] || fail "the key does not depend on the source"
CARGO_NET_OFFLINE=true step build 0 ""
step run 0 "built here"

case_of "the releases cannot be reached"
kill "$mock"
wait "$mock" || true
mock=
refuses "cannot download"
