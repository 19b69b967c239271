#!/usr/bin/env bash
# What cargo-mutants runs in place of cargo, in its copy of the tree: the test is the harness.
set -euo pipefail

[[ $1 == test ]] || exec "$REAL_CARGO" "$@"
export CARGO=$REAL_CARGO CARGO_INCREMENTAL=1
[[ -e target ]] || cp -a "$PREBUILT" target
[[ $* != *--no-run* ]] || exec "$REAL_CARGO" build --locked --package shellproof-server

# check TOOL PATTERN...: a mutant may signal anything, so it gets a PID namespace of its own.
check() {
  local pattern options=(--tool "$1")
  for pattern in "${@:2}"; do options+=(--only "$pattern"); done
  bwrap --dev-bind / / --proc /proc --unshare-pid --die-with-parent \
    "$BIN/shellproof" run --strict --fail-fast "${options[@]}" ${ADAPTER:+--adapter "$ADAPTER"} \
    -- target/debug/shellproof-server ${PRESET:+--preset "$PRESET"} --config '{config}'
}

# A few quick rows first, and then only the areas that the file bears on: the whole contract for
# each survivor would take a day. That can only lower the score.
check run_command snapshot/success snapshot/timeout-with-output snapshot/cut-stdout
case $(grep --recursive --files-with-matches 'changed by cargo-mutants' reference/server/src) in
  */before.rs | */before/* | */series.rs)
    ADAPTER=fixtures/adapters/supervisors/reference.yaml check exec healthcheck/gates healthcheck/hung-probe
    check exec restart healthcheck history/services
    ;;
  */root.rs | */directory.rs) check exec confinement exec/no-extra-descriptors restart/omitted ;;
  */program.rs) check exec exec/path-search exec/failed-start exec/missing-program ;;
  */capture.rs | */output.rs | */search.rs)
    check run_command job/wait-for-text job/output-whole truncation/uses-cap truncation/gap-marked \
      protocol/both-halves truncation/stderr-survives truncation/boundary snapshot/cut-both
    check exec truncation 'snapshot/cut-*' exec/binary-output
    PRESET=agent check run_command job/wait-for-text job/no-descriptor-leak
    ;;
  */input.rs) check exec 'exec/stdin-*' timeout/blocked-stdin
    check run_command 'job/input-*' ;;
  */pipe.rs)
    check exec exec/trailing-output exec/backlog exec/no-deadlock exec/closed-pipes 'reaping/no-*' \
      reaping/held-pipe detach/does-not-pin detach/may-keep-writing truncation/bounded restart/may-write \
      exec/stdin-delivered exec/stdin-large timeout/blocked-stdin
    ;;
  */job/*)
    check run_command job exec/duration timeout/reported history/jobs-own history/capacity-returns
    PRESET=agent check run_command job/wait-for-text
    ;;
  */estate.rs | */guardian.rs | */slot.rs | */ward.rs)
    check exec shutdown detach/survives-server 'restart/ends-*' restart/no-leftovers history/capacity-returns
    ;;
  *)
    check exec reaping shutdown timeout/term-first timeout/punctual timeout/stopped exec/concurrent \
      exec/signal-death exec/default-signals 'exec/no-*-descriptors' exec/failed-start \
      detach/survives-server
    check run_command 'job/stop-*' exec/shell-syntax reaping/on-return reaping/held-pipe history/capacity-returns
    check exec detach/last-statement
    ;;
esac
