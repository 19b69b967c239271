//! Generated commands and histories: what a run plays, and what it does with a failure.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::*;

const RESULTS_OWN: &str = "run --json - --only history/results-own";

#[test]
fn a_default_run_meets_every_length_of_output_with_every_ending() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut command = shellproof();
    command.args(RESULTS_OWN.split(' ')).args(["--jobs", "1", "--", "sh", "-c"]);
    command.arg(r#""$1" | tee -a "$0""#).arg(log.path()).arg(flawed_server());
    finish(&mut command).exits(0);
    let kind_of = |line: &str| {
        let result = line.parse::<Value>().ok()?["result"]["structuredContent"].take();
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| result[name].as_str().unwrap_or(""));
        let text = [stdout, stderr].concat();
        let output = match text.matches('\n').count() {
            _ if !text.starts_with("zq0") => return None,
            _ if text.contains('€') => "wide",
            _ if !stdout.is_empty() && !stderr.is_empty() => "both streams",
            1 => "no final newline",
            2 if text.len() < 100 => "two lines",
            2..10 => "one long line",
            _ if text.contains("truncated") => "cut lines",
            _ => "under the cap",
        };
        let code = result["exit_code"].as_i64()?.signum();
        Some((output, if result["timed_out"] == true { 2 } else { code }))
    };
    let replies = std::fs::read_to_string(log.path()).unwrap();
    let met = BTreeSet::from_iter(replies.lines().filter_map(kind_of));
    assert_eq!(met.len(), 7 * 4, "{met:?}");
}

#[test]
fn a_failing_history_is_shrunk_shown_as_calls_and_replayed() {
    let flaw = "--flaw signal-drops-output";
    let row = finish(&mut against_flawed(RESULTS_OWN, flaw)).exits(1).rows().remove(0);
    let case = row["case"].as_str().unwrap();
    let moves = &case.parse::<Value>().unwrap()["moves"];
    assert_eq!(moves[0]["start"][1], serde_json::json!({"ending": "signal"}), "{case}");
    assert_eq!(case.matches("start").count(), 1, "{case}");
    let calls = row["command"].as_str().unwrap();
    assert!(calls.starts_with("# command ") && calls.contains("kill -KILL $$"), "{calls}");

    let replay = |case: &str, server| {
        finish(&mut against_flawed(&format!("{RESULTS_OWN} --case {case}"), server))
    };
    assert_eq!(replay(case, flaw).exits(1).rows()[0]["expected"], row["expected"]);
    replay(case, "").exits(0);
    replay(r#"{"moves":[{"begin":1}]}"#, "").says("--case: unknown variant `begin`");
}

#[test]
fn sound_ways_of_cutting_merging_and_limiting_pass() {
    for (server, rows) in [
        ("--style prose --way one-pipe", "exec/streams-apart history/results-own"),
        ("--style prose --way caps-characters", "truncation/counts-bytes truncation/uses-cap"),
        ("--style prose --way caps-lines", "truncation/faithful truncation/counts-bytes"),
        ("--way four-at-once", "history/results-own history/capacity-returns"),
        ("--way no-new-privileges", "confinement/inherits-basics"),
    ] {
        let words = format!("run --strict --json - --only {}", rows.replace(' ', " --only "));
        let ran = finish(&mut against_flawed(&words, server)).exits(0);
        assert_eq!(ran.ids_with(&["pass"]).join(" "), rows, "{server}");
    }
}
