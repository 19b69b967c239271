//! `--baseline` and `compare --changes`.

use serde_json::{Value, json};

use crate::support::*;

/// One row that passes, one that fails, one that warns and one that is skipped.
const RUN: &str = "run --only protocol/handshake --only protocol/clean-stdout --only protocol/annotations --only http/foreign-origin";
const FLAWS: &str = "--flaw logs-to-stdout --flaw claims-idempotent";
const IDS: [&str; 4] =
    ["protocol/handshake", "protocol/clean-stdout", "protocol/annotations", "http/foreign-origin"];

/// As the first release wrote it.
fn report(tool: &str, verdicts: &str) -> Value {
    let row = |(id, verdict)| json!({"id": id, "tool": tool, "level": "MUST", "verdict": verdict});
    json!({"schema": 1, "checks": IDS.into_iter().zip(verdicts.split(' ')).map(row).collect::<Vec<_>>()})
}

fn against(baseline: &Value, words: &str, flaws: &str) -> Ran {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, baseline.to_string()).unwrap();
    finish(&mut against_flawed(&format!("{words} --baseline {}", file.path().display()), flaws))
}

#[test]
fn a_run_fails_exactly_where_a_row_is_worse() {
    let worse = [
        ("pass fail warn skip", None),
        ("fail fail fail warn", None),
        ("pass warn warn skip", Some("FAIL protocol/clean-stdout")),
        ("pass skip warn skip", Some("FAIL protocol/clean-stdout")),
        ("pass fail pass skip", Some("WARN protocol/annotations")),
        ("pass fail warn pass", Some("SKIP http/foreign-origin")),
        ("pass", Some("FAIL protocol/clean-stdout")),
    ];
    for (verdicts, news) in worse {
        let ran = against(&report("launch", verdicts), &format!("{RUN} --junit -"), FLAWS);
        let failures = ran.stdout.matches("<failure").count();
        ran.exits(news.is_some().into()).says(news.unwrap_or("is no worse than its baseline"));
        assert_eq!(failures, usize::from(news.is_some()), "{verdicts}");
    }
}

#[test]
fn a_tool_that_is_renamed_or_gone_hides_nothing() {
    against(&report("old", "pass fail warn pass"), RUN, FLAWS).exits(1).says("was pass");
    let mut two = report("launch", "pass fail warn skip");
    two["checks"].as_array_mut().unwrap().push(report("gone", "pass")["checks"][0].clone());
    against(&two, RUN, FLAWS).exits(1).says("tool gone");
    against(&two, &format!("{RUN} --tool launch"), FLAWS).exits(0);
}

#[test]
fn a_baseline_has_its_own_contract() {
    let mut baseline = report("any", "pass");
    let run = |baseline: &Value| {
        against(
            baseline,
            "run --only job/finished-readable",
            "--style job --flaw forgets-finished-jobs",
        )
    };
    run(&baseline).exits(0).says("new in contract 2");
    baseline["contract"] = 2.into();
    run(&baseline).exits(1);
}

#[test]
fn a_report_that_proves_nothing_is_no_baseline() {
    against(&report("launch", "error"), RUN, "").exits(2).says("judges no row");
    let mut partial = report("launch", "pass");
    partial["partial"] = true.into();
    against(&partial, RUN, "").exits(2).says("interrupted");
}

#[test]
fn compare_can_show_the_changes_alone() {
    let folder = tempfile::tempdir().unwrap();
    for (name, verdicts) in [("a.json", "pass fail warn pass"), ("b.json", "pass pass warn")] {
        std::fs::write(folder.path().join(name), report("t", verdicts).to_string()).unwrap();
    }
    let compare = |files: &str| {
        finish(
            shellproof().args(["compare", "--changes"]).args(files.split(' ')).current_dir(&folder),
        )
    };
    let page = compare("a.json b.json").exits(0).stdout;
    assert_eq!(IDS.map(|id| page.contains(id)), [false, true, false, true], "{page}");
    compare("a.json a.json").exits(0).says("No verdict differs");
    compare("a.json").exits(2).says("two reports");
}
