//! A server is judged in each era that it opens in, and on every message that it sends.

use serde_json::json;

use crate::support::*;

const RUN: &str = "run --strict --json - --adapter nezha --only protocol/not-read-only";
const WRONG_WHEN_MODERN: &str = "--flaw claims-read-only:modern";

#[test]
fn a_row_has_one_line_which_says_in_which_eras_it_is_breached() {
    for (server, eras, words) in [
        (WRONG_WHEN_MODERN, json!(["modern"]), "era      modern (2026-07-28)"),
        ("--flaw claims-read-only", json!(["legacy", "modern"]), "era      both"),
        ("--flaw claims-read-only --era legacy", json!(null), "protocol 2025-11-25, seed"),
        ("--flaw claims-read-only --era modern", json!(null), "protocol 2026-07-28, seed"),
    ] {
        let rows = finish(&mut against_flawed(RUN, server)).exits(1).says(words).rows();
        assert_eq!((rows.len(), &rows[0]["eras"]), (1, &eras), "{server}");
    }
}

#[test]
fn an_era_that_is_named_is_the_only_one() {
    let named = |era| finish(&mut against_flawed(&format!("{RUN} --era {era}"), WRONG_WHEN_MODERN));
    named("legacy").exits(0);
    named("modern").exits(1);
    let words = "run --era legacy --adapter nezha --only protocol/handshake --only http";
    finish(&mut over_http(words, "--flaw untyped-content:modern")).exits(0);
}

#[test]
fn a_legacy_server_is_not_held_to_the_modern_era() {
    let words = format!("{RUN} --only protocol/handshake --only */discover-first --time-scale 0.3");
    let run = |server| finish(&mut against_flawed(&words, server)).exits(0);
    run("").says("protocol 2025-11-25 and 2026-07-28");
    run("--way answers-anything").says("protocol 2025-11-25, seed");
    run("--way ignores-discover").says("no reply, so only the legacy era is judged");
}

#[test]
fn under_an_older_contract_only_what_it_asked_counts() {
    let words = format!("{RUN} --contract 2 --only protocol/handshake --only exec/missing-program");
    for server in [WRONG_WHEN_MODERN, "--flaw refusal-lacks-result-type:modern"] {
        let words = format!("{words} --only protocol/unknown-call --only */bad-arguments");
        finish(&mut against_flawed(&words, server)).exits(0).says("new in contract 3");
    }
    finish(&mut against_flawed(&words, "--flaw claims-read-only")).exits(1);
}

#[test]
fn a_malformed_message_is_found_again_by_its_rerun_line() {
    let words = "run --json - --adapter nezha --only protocol/output-schema";
    let server = "--flaw refusal-off-schema";
    finish(&mut against_flawed(words, server)).exits(0);
    let ran = finish(&mut against_flawed(&format!("{words} --only exec/missing-program"), server));
    let ran = ran.exits(1).says("seen in  exec/missing-program");
    assert_eq!(ran.ids_with(&["pass"]), ["exec/missing-program"]);
    let rerun = ran.rows()[0]["rerun"].as_str().unwrap().to_owned();
    finish(shellproof().args(&shlex::split(&rerun).unwrap()[1..])).exits(1).says("exit_code");
}
