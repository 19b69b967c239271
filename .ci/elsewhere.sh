#!/usr/bin/env bash
# Judges servers whose commands run elsewhere, with real parts. Each is also judged locally: at least
# 80% of the rows that pass there must still pass, and none may get another verdict.
#
# usage: .ci/elsewhere.sh [busybox|node|python|ssh|seccomp|tls|SET-UP-flaws]...    (default: all)
#   SET-UP-flaws   runs the table of flaws through busybox, seccomp or tls
#   FLAWS          a regular expression for the names in that table (default: all)
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh
readonly PARTS=$PWD/.ci/elsewhere FLAWED=$BIN/shellproof-flawed FLAWS_AT_ONCE=6
# There these flaws change nothing: busybox's sh does not stay above its command, and the server
# cannot inspect a process outside.
readonly SOUND_IN_BUSYBOX='grace-ends-with-shell|stops-any-pid'

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
token=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')

install_parts() {
  need_bubblewrap
  # The dynamic busybox has the same name.
  if ! command -v stunnel >/dev/null || ! command -v busybox >/dev/null || ldd "$(command -v busybox)" &>/dev/null; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends busybox-static stunnel4 openssl
  fi
}

# copy_libraries PROGRAM ROOT
copy_libraries() {
  local library
  for library in $(ldd "$1" | grep -o '/[^ ]*'); do install -D "$library" "$2$library"; done
}

make_roots() {
  local applet
  mkdir -p "$work"/busybox/{bin,dev,proc,tmp}
  cp "$(command -v busybox)" "$work/busybox/bin"
  for applet in $(busybox --list | grep -vx busybox); do ln -s busybox "$work/busybox/bin/$applet"; done
  # The flawed server starts programs with no shell, so it has to be in their root.
  cp -a "$work/busybox" "$work/flawed"
  cp "$FLAWED" "$work/flawed/bin"
  copy_libraries "$FLAWED" "$work/flawed"
  # The examples keep their runtimes, and get a /bin/sh that enters the root.
  printf '#!/run/root/bin/sh\nexec /run/root/bin/chroot /run/root /bin/sh "$@"\n' >"$work/enter"
  chmod +x "$work/enter"
}

make_certificates() {
  local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1)
  "${new[@]}" -subj /CN=authority -keyout "$work/ca.key" -out "$work/ca.pem" 2>/dev/null
  "${new[@]}" -subj /CN=proxy -keyout "$work/proxy.key" -out "$work/proxy.pem" \
    -CA "$work/ca.pem" -CAkey "$work/ca.key" \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1 2>/dev/null
}

# judge REPORT OPTION... -- SERVER...: with processes and a loopback of its own. A breach is no error.
judge() {
  SHELLPROOF_TOKEN=$token bwrap --dev-bind / / --proc /proc --unshare-net --unshare-pid --die-with-parent \
    "$BIN/shellproof" run --json "$work/$1.json" "${@:2}" >"$work/$1.log" 2>&1 || (($? == 1))
}

compare() {
  jq --raw-output --slurp --from-file "$PARTS/compare.jq" "$work/local.json" "$work/far.json" && return
  cat "$work/far.log"
  fail "the two runs differ"
}

# Each sets `options`, and the `wrapper` that goes before the server.
through_busybox() {
  options=(--deliver)
  wrapper=(bwrap --unshare-user --ro-bind "$work/flawed" / --dev /dev --proc /proc --tmpfs /tmp
    --chdir /tmp --setenv PATH /bin)
}

through_seccomp() {
  options=()
  # dash would drop a variable whose name is not UTF-8.
  # shellcheck disable=SC2016 # The inner shell expands these.
  wrapper=(bash -c 'exec bwrap --dev-bind / / --seccomp 9 "$@" 9<"$0"' "$work/no-sockets")
}

through_tls() {
  options=(--url 'https://127.0.0.1:{port}/mcp' --ca "$work/ca.pem" --header "Authorization: Bearer $token")
  wrapper=("$PARTS/behind-tls.sh" "$work" '{port}')
}

check_busybox() {
  through_busybox
  judge local -- "$FLAWED"
  judge far "${options[@]}" -- "${wrapper[@]}" shellproof-flawed || true
  compare
}

# check_example SERVER...
check_example() {
  judge local -- "$@"
  judge far --deliver -- bwrap --unshare-user --uid 0 --cap-add CAP_SYS_CHROOT --dev-bind / / \
    --tmpfs /run --ro-bind "$work/busybox" /run/root --dev /run/root/dev --proc /run/root/proc \
    --tmpfs /run/root/tmp --ro-bind "$work/enter" "$(realpath /bin/sh)" --setenv PATH /bin "$@" || true
  compare
}

check_node() (
  enter_example node
  node_modules/.bin/tsc
  check_example "$(node --print process.execPath)" built/server.js
)

check_python() (
  enter_example python
  venv/bin/ruff check --no-cache "$PARTS"
  venv/bin/ruff format --no-cache --check "$PARTS"
  venv/bin/mypy --strict "$PARTS"
  check_example "$PWD/venv/bin/python" server.py
)

check_ssh() {
  install_servers ssh-mcp
  mkdir "$work/far-tmp"
  against ssh-mcp run --json "$work/local.json" >"$work/local.log" || (($? == 1))
  FAR_TMP=$work/far-tmp against ssh-mcp run --deliver --json "$work/far.json" &>"$work/far.log" || true
  compare
  ! compgen -G "$work/far-tmp/shellproof-*" || fail "the delivery left that behind"
}

# The server is under the filter too, so it could dial no healthcheck.
check_seccomp() {
  local without=(--skip healthcheck --skip restart/in-order)
  through_seccomp
  ! "${wrapper[@]}" bash -c ': <>/dev/udp/127.0.0.1/9' 2>/dev/null || fail "the filter allows sockets"
  judge local "${without[@]}" -- "$FLAWED" --config '{config}'
  judge far "${without[@]}" -- "${wrapper[@]}" "$FLAWED" --config '{config}' || true
  compare
}

check_tls() {
  local server=(-- "$BIN/shellproof-server" --config '{config}')
  through_tls
  judge local --url 'http://127.0.0.1:{port}/mcp' --header "Authorization: Bearer $token" --arg server_id=1 \
    -- "$BIN/shellproof-gateway" --listen '127.0.0.1:{port}' "${server[@]}"
  judge far "${options[@]}" --arg server_id=1 \
    -- "${wrapper[@]}" "$BIN/shellproof-gateway" --listen '127.0.0.2:{port}' "${server[@]}" || true
  compare
}

# try_flaw SET-UP NAME ROW...: as conformance/tests/flaws.rs does. Prints `caught`, `MISSED` or `skipped`.
try_flaw() {
  local name=${2%@*} style=nezha rows=("${@:3}") report=flaw-$BASHPID server=("$FLAWED") arguments=()
  [[ $2 != *@* ]] || style=${2#*@}
  rows=("${rows[@]#+}")
  "through_$1"
  case $style in
    http) arguments=(--listen '127.0.0.2:{port}') ;;
    bare) ;;
    killed) options+=(--adapter fixtures/flawed/detached-killed.yaml) ;;
    ini)
      options+=(--adapter fixtures/adapters/supervisors/flawed.yaml)
      arguments=(--services '{config}')
      ;;
    nezha | shell | json-text | python-dict) arguments=(--style "$style" --config '{config}') ;;
    *) arguments=(--style "$style") ;;
  esac
  if [[ $1 == busybox ]]; then
    server=(shellproof-flawed)
    # Nothing can be delivered to these.
    [[ $style != terminal && $style != screen ]] || options=(--probe /bin/shellproof-probe)
    # It gets that one file, in a folder of its own by the same name.
    [[ ${arguments[*]} != *'{config}'* ]] || wrapper+=(--ro-bind '{config}' '{config}')
  fi
  judge "$report" --strict --slow "${options[@]}" "${rows[@]/#/--only=}" \
    -- "${wrapper[@]}" "${server[@]}" --flaw "$name" "${arguments[@]}" || true
  # A row with `+` had to run, but need not trip.
  jq --raw-output --arg flaw "$2" '[.checks[] | select(.id | IN($ARGS.positional[]))
      | select(.verdict != "skip" or .skip_kind != "need")]
    | group_by(.id) | map(select(all(.verdict != "fail" and .verdict != "warn"))[0]) as $quiet
    | if . == [] then "skipped \($flaw)" elif $quiet == [] then "caught \($flaw)"
      else "MISSED \($flaw): \($quiet | map("\(.id) is \(.verdict) \(.reason // "" | .[:300] | @json)") | join(", "))" end' \
    "$work/$report.json" --args "${@:3}"
}

# The lines of the table that a set-up can serve.
flaws_for() {
  sed -E 's/=>.*//; /^(#|$)/d' fixtures/flawed/flaws.txt | grep -E "^(${FLAWS:-[^ ]*}) " | case $1 in
    tls) grep '@http ' ;;
    seccomp) grep -Ev '@http | healthcheck/| restart/in-order|^readiness-' ;; # No port can be dialled.
    busybox) grep -Ev "@http |^[^ ]+ +(healthcheck|restart)/|^($SOUND_IN_BUSYBOX)[@ ]" ;;
    *) fail "no flaws through $1" ;;
  esac
}

check_flaws() {
  local line words
  flaws_for "$1" >"$work/table"
  # Some of the flawed server's styles run bash.
  cp "$BASH" "$work/flawed/bin/bash"
  copy_libraries "$BASH" "$work/flawed"
  "$BIN/shellproof" probe --output "$work/flawed/bin/shellproof-probe"
  while read -ra words; do
    (($(jobs -pr | wc -l) < FLAWS_AT_ONCE)) || wait -n
    try_flaw "$1" "${words[@]}" </dev/null &
  done <"$work/table" >"$work/beside"
  wait
  # Many flaws are races, which the server can win on a busy machine.
  while read -r line; do
    echo "$line; it is tried alone"
    line=${line#MISSED }
    read -ra words < <(grep "^${line%%: *} " "$work/table")
    try_flaw "$1" "${words[@]}" </dev/null >>"$work/alone"
  done < <(grep ^MISSED "$work/beside")
  touch "$work/alone"
  { grep -v ^MISSED "$work/beside" || true; cat "$work/alone"; } >"$work/results"
  rm "$work/alone"
  cut -d' ' -f1 "$work/results" | sort | uniq -c
  (($(wc -l <"$work/results") == $(wc -l <"$work/table"))) || fail "some flaws gave no report"
  ! grep ^MISSED "$work/results" || fail "those flaws were missed"
}

install_parts
make_roots
make_certificates
python3 "$PARTS/no_sockets.py" >"$work/no-sockets"
(($#)) || set -- busybox node python ssh seccomp tls busybox-flaws seccomp-flaws tls-flaws
for step; do
  echo "== elsewhere: $step (at $SECONDS s)"
  case $step in
    busybox | node | python | ssh | seccomp | tls) "check_$step" ;;
    *-flaws) check_flaws "${step%-flaws}" ;;
    *) fail "unknown step $step" ;;
  esac
done
