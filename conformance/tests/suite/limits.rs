//! A rate limit is waited out. It is never a breach, and never the refusal that a row wants.

use crate::support::*;

const RUN: &str = "run --strict --json - --adapter nezha --only protocol/handshake \
                   --only snapshot/failure --only cancel/kills-tree --only exec/missing-program";
const WAITED: &str = "waited for the server's rate limit";

fn waits_out(mut command: assert_cmd::Command) {
    let ran = finish(&mut command).exits(0);
    assert_eq!(ran.ids_with(&["pass"]).len(), 4, "{}", ran.stderr);
    assert!(ran.rows().iter().all(|row| row["note"].as_str().unwrap().contains(WAITED)));
}

#[test]
fn a_429_is_waited_out_with_or_without_retry_after() {
    waits_out(over_http(RUN, "--way limit-status"));
    waits_out(over_http(RUN, "--way limit-retry-after"));
}

#[test]
fn so_is_a_limit_in_an_error_or_a_result() {
    for way in ["limit-error", "limit-code", "limit-words"] {
        waits_out(against_flawed(RUN, &format!("--way {way}")));
    }
}

#[test]
fn a_flaw_is_still_found_behind_a_limit() {
    let words = "run --json - --only exec/exit-code --cases 1 --only http/foreign-origin";
    let server = "--way limit-retry-after --flaw exit-code-is-boolean --flaw ignores-origin";
    assert_eq!(finish(&mut over_http(words, server)).exits(1).ids_with(&["fail"]).len(), 2);
}

#[test]
fn a_limit_that_never_lifts_is_an_error_even_where_a_refusal_is_wanted() {
    let words = "run --json - --adapter nezha --time-scale 0.1 --only protocol/bad-arguments";
    let ran = finish(&mut against_flawed(words, "--way limit-code --way limits-refusals"));
    let ran = ran.exits(2).says("rate limit did not lift");
    assert_eq!(ran.ids_with(&["error"]), ["protocol/bad-arguments"]);
    finish(&mut over_http(RUN, "--way limit-retry-after --way limits-for-ever"))
        .exits(2)
        .says("asks for a wait of 3600s");
}

#[test]
fn a_check_that_a_limit_stalled_is_tried_again_as_the_limit_lifts() {
    let stalled = |times: usize| {
        let windows = tempfile::tempdir().unwrap();
        for name in 0..times {
            std::fs::write(windows.path().join(name.to_string()), "").unwrap();
        }
        let words = format!(
            "run --json - --adapter nezha --time-scale 0.4 --only exec/concurrent --env WINDOWS={}",
            windows.path().display()
        );
        finish(&mut against_flawed(&words, "--way limit-code --way limits-by-window"))
    };
    assert_eq!(stalled(2).exits(0).ids_with(&["pass"]), ["exec/concurrent"]);
    stalled(3).exits(2).says("a rate limit held a message back");
}

#[test]
fn a_command_that_ran_is_not_sent_again() {
    finish(&mut against_flawed(RUN, "--way limit-code --way limits-after-running"))
        .exits(2)
        .says("the command ran, but a rate limit came in place of its result");
}

#[test]
fn a_commands_own_talk_of_limits_is_output() {
    let folder = tempfile::tempdir().unwrap();
    let runs = folder.path().join("runs");
    let said = "429 Too Many Requests: rate_limited";
    let line = format!("echo ran >> {}; echo {said}; exit 1", runs.display());
    let outcome = "outcome: {status: failure}";
    for (name, call) in [
        ("talk-probe", format!("script: [{{stdout: '{said}'}}, {{exit: 1}}]")),
        ("talk-other", format!("command: [sh, -c, '{line}']")),
    ] {
        let case = format!("about: It talks of limits.\ncall: {{{call}}}\n{outcome}\n");
        std::fs::write(folder.path().join(format!("{name}.yaml")), case).unwrap();
    }
    let words = format!("run --json - --snapshots {} --only */talk-*", folder.path().display());
    let ran = finish(&mut against_flawed(&words, "--flaw failure-is-error")).exits(0);
    assert_eq!(ran.ids_with(&["pass"]).len(), 2, "{}", ran.stderr);
    assert!(!ran.stdout.contains(WAITED));
    assert_eq!(std::fs::read_to_string(runs).unwrap(), "ran\n");
}

#[test]
fn a_rate_is_checked_and_repeated_in_the_rerun_line() {
    finish(&mut against_flawed("run --only protocol/ping --rate 3000/m", "--flaw no-ping"))
        .exits(1)
        .says("--rate 3000/m");
    for rate in ["10", "0/s", "1.5/s", "10/h"] {
        finish(shellproof().args(["run", "--rate", rate])).exits(2).says("N/s or N/m");
    }
}
