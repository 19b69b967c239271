//! The harness follows a server through all that the specification allows, and repairs nothing.

use crate::support::*;

/// A command that ends and one that is cancelled. The adapter saves the time of inference.
const RUN: &str = "run --strict --json - --adapter nezha --only protocol/handshake \
                   --only cancel/kills-tree";

#[track_caller]
fn all_pass(command: &mut assert_cmd::Command) -> Ran {
    let ran = finish(command).exits(0);
    assert_eq!(ran.ids_with(&["pass"]).len(), ran.rows().len(), "{}", ran.stderr);
    ran
}

#[test]
fn with_no_flaw_the_server_is_valid_in_both_eras() {
    for era in ["legacy", "modern"] {
        all_pass(&mut against_flawed(&format!("{RUN} --era {era}"), ""));
        all_pass(&mut over_http(&format!("{RUN} --era {era}"), "--replies json"));
    }
    finish(&mut against_flawed("run --only protocol/ping --only */annotations --era modern", ""))
        .says("has no ping");
}

#[test]
fn an_absent_hint_counts_where_the_default_is_wanted() {
    let words = "run --strict --json - --only protocol/annotations";
    all_pass(&mut against_flawed(words, "--flaw no-annotations"));
}

#[test]
fn events_are_read_in_any_framing() {
    for way in ["cr", "crlf"] {
        all_pass(&mut over_http(RUN, &format!("--way {way}")));
    }
}

#[test]
fn an_unfinished_event_is_no_reply() {
    finish(&mut over_http(RUN, "--flaw unfinished-events")).exits(2).says("before its blank line");
}

#[test]
fn a_stream_that_is_broken_off_is_resumed_but_not_in_the_modern_era() {
    all_pass(&mut over_http(RUN, "--way polls"));
    finish(&mut over_http(&format!("{RUN} --era modern"), "--way polls"))
        .exits(2)
        .says("ended without one");
}

#[test]
fn batches_are_taken_in_the_revision_that_has_them() {
    let words = format!("{RUN} --only protocol/clean-stdout");
    all_pass(&mut against_flawed(&words, "--way batches")).says("2025-03-26");
    all_pass(&mut over_http(RUN, "--way batches --replies json"));
}

#[test]
fn a_call_that_needs_input_is_sent_again_and_can_still_be_cancelled() {
    let words = format!("{RUN} --era modern");
    all_pass(&mut against_flawed(&words, "--way asks-again"));
    all_pass(&mut over_http(&words, "--way asks-again"));
}

#[test]
fn the_root_is_the_scratch_folder_however_it_is_asked_for() {
    all_pass(&mut against_flawed(RUN, "--way asks-roots"));
    all_pass(&mut against_flawed(&format!("{RUN} --era modern"), "--way asks-roots"));
    all_pass(&mut over_http(RUN, "--way asks-roots"));
    all_pass(&mut over_http(RUN, "--way asks-roots --way sessions"));
}

#[test]
fn marked_arguments_are_mirrored_in_headers() {
    let words = format!("{RUN} --era modern --only snapshot/success-stdin");
    all_pass(&mut over_http(&words, "--way marks-headers"));
}

#[test]
fn a_redirect_is_followed_only_on_the_same_origin() {
    all_pass(&mut over_http(&format!("{RUN} --only http/token-required"), "--way redirects"));
    let ran = finish(&mut over_http(RUN, "--way redirects-away")).exits(2).says("another origin");
    assert!(!ran.stderr.contains("request for /mcp/"), "{}", ran.stderr);
}

#[test]
fn a_session_that_has_ended_is_replaced() {
    all_pass(&mut over_http(RUN, "--way sessions --way expires-sessions"))
        .says("a new one was opened");
}

#[test]
fn the_old_transport_is_found_and_spoken() {
    let words = format!("{RUN} --only http/token-required --only http/foreign-origin");
    all_pass(&mut over_http(&words, "--way old-transport"));
}

#[test]
fn bench_follows_a_server_too() {
    for (era, ways) in
        [("legacy", "--way batches --way asks-roots"), ("modern", "--way asks-again")]
    {
        let words = format!("bench --calls 2 --adapter nezha --era {era}");
        // The flaw cuts the measuring of the drain short.
        let server = format!("{ways} --flaw kills-at-cap");
        finish(&mut against_flawed(&words, &server)).exits(0).says("round trip, median");
    }
}
