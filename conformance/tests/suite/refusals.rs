//! A skip needs a declaration, a control or a failed row. A server's words are never enough.

use serde_json::Value;

use crate::inference::adapter;
use crate::support::*;

/// The exit code, and the one row's verdict and kind of skip.
fn judge(words: &str, server: &str) -> (i32, String) {
    let ran =
        finish(&mut against_flawed(&format!("run --json - --cases 2 --only {words}"), server));
    let [row] = &ran.rows()[..] else { panic!("{}", ran.stderr) };
    let parts = [&row["verdict"], &row["skip_kind"], &row["blocked_by"]];
    (ran.code.unwrap(), Vec::from_iter(parts.into_iter().filter_map(Value::as_str)).join(" "))
}

#[test]
fn a_failure_that_sounds_like_a_policy_is_no_skip() {
    for form in ["", "--way raises-errors"] {
        let throws = format!("--flaw throws-on-stdin {form}");
        assert_eq!(judge("snapshot/success-stdin", &throws), (2, "error".into()));
        let throws = format!("--style shell --flaw throws-on-long-commands {form}");
        assert_eq!(judge("exec/shell-syntax", &throws), (1, "fail".into()));
    }
    let raises = "--style shell --way screens-commands --way raises-errors";
    assert_eq!(judge("timeout/fires", raises), (2, "error".into()));
}

#[test]
fn a_restriction_counts_if_it_is_declared_or_seen_beside_a_control() {
    for way in ["limits-command-length", "declares-command-length"] {
        let server = format!("--style shell --way {way}");
        assert_eq!(judge("exec/shell-syntax", &server), (0, "pass".into()), "{way}");
    }
    let screens = "--style shell --way screens-commands";
    finish(&mut against_flawed("run --only timeout/fires", screens))
        .exits(0)
        .says("policy: refuses some commands")
        .says("a further case was skipped");

    let file = adapter("tools: [{result: {refusal_wording: app.security}}]");
    let words = format!("snapshot/success-stdin --adapter {}", file.path().display());
    assert_eq!(judge(&words, "--flaw throws-on-stdin"), (2, "skip restriction".into()));
}

#[test]
fn a_row_is_blocked_only_by_one_that_is_seen_to_fail() {
    let server = "--flaw missing-directory-falls-back --config {config}";
    let row = "confinement/refusal-names-cause";
    assert_eq!(judge(row, server).1, "skip blocked confinement/directory-missing");
    let without_it = format!("{row} --skip confinement/directory-missing");
    assert_eq!(judge(&without_it, server).1, "skip left_out");
}

#[test]
fn a_server_that_refuses_most_rows_does_not_conform() {
    let file = adapter("tools: [{result: {refusal_wording: app.security}}]");
    let words = format!(
        "run --junit - --only protocol/ping --only *stdin-delivered --only */success-stdin --adapter {}",
        file.path().display()
    );
    let ran = finish(&mut against_flawed(&words, "--flaw throws-on-stdin")).exits(2);
    let ran = ran.says("judged 1 of the 3 rows that apply").says("refused or blocked 2 of the 3");
    assert!(ran.stdout.contains("<error") && !ran.stderr.contains("conforms"), "{}", ran.stdout);
}
