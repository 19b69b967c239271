//! `--rerun-failed`: from a report, through a fix, to the rows that failed.

use std::fs;

use serde_json::Value;

use crate::support::*;

/// A server whose command line stays the same, while the file `source` changes what it does.
struct Project(tempfile::TempDir);

impl Project {
    /// After a first run, whose report is `first.json`.
    fn after(words: &str, source: &str) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.run(&format!("--json first.json {words}"), source).exits(1);
        project
    }

    fn run(&self, words: &str, source: &str) -> Ran {
        fs::write(self.0.path().join("source"), source).unwrap();
        fs::write(self.0.path().join("launches"), "").unwrap();
        let mut command = shellproof();
        command.arg("run").args(words.split_whitespace()).current_dir(&self.0);
        let server = r#"echo >>launches; exec "$0" $(cat source)"#;
        finish(command.args(["--", "sh", "-c", server, flawed_server()]))
    }

    fn rerun(&self, words: &str, source: &str) -> Ran {
        self.run(&format!("--rerun-failed first.json --json - {words}"), source)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

const ROWS: &str = "--only exec/failure-* --only snapshot/failure --only snapshot/success";
const BROKEN: &str = "--style json-text --flaw failure-drops-output";

#[test]
fn only_the_rows_that_failed_run_again_and_the_result_is_partial() {
    let project = Project::after(ROWS, BROKEN);
    let failed = ["exec/failure-keeps-output", "snapshot/failure"];
    assert_eq!(project.rerun("", BROKEN).exits(1).ids_with(&["fail", "pass"]), failed);
    assert_eq!(project.rerun("--only exec", BROKEN).exits(1).ids_with(&["fail"]), failed[..1]);

    let ran = project.rerun("--badge b.svg", "--style json-text").exits(0).says("partial result");
    assert_eq!(ran.ids_with(&["pass", "skip"]), failed);
    assert!(!ran.stderr.contains("conforms") && !project.0.path().join("b.svg").exists());
}

#[test]
fn the_earlier_inference_saves_launches() {
    let project = Project::after(ROWS, "--style json-text --flaw swaps-streams");
    let launches = |ran: Ran| ran.exits(0).rows().len() + project.read("launches").len();
    let anew = launches(project.run(&format!("--json - --jobs 1 {ROWS}"), "--style json-text"));
    let first: Value = serde_json::from_str(&project.read("first.json")).unwrap();
    let mut all_failed = first.clone();
    all_failed["checks"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|it| it["verdict"] = "fail".into());
    fs::write(project.0.path().join("first.json"), all_failed.to_string()).unwrap();
    let ran = project.rerun("--jobs 1", "--style json-text").says("as the earlier run inferred it");
    assert!(launches(ran) < anew);
}

#[test]
fn a_fix_that_changes_the_tool_is_not_failed_for_it() {
    let words = "--only timeout/settable";
    let project = Project::after(words, "--style prose --flaw no-timeout");
    // A new argument, and then a new name.
    for fixed in ["--style prose", "--style true-code"] {
        assert_eq!(project.rerun("", fixed).exits(0).ids_with(&["pass"]), ["timeout/settable"]);
    }
}

#[test]
fn a_fault_that_another_row_drew_is_drawn_again() {
    let (words, source) =
        ("--only protocol/output-schema --only exec/missing-program", "--flaw refusal-off-schema");
    let ran = Project::after(words, source).rerun("", source).exits(1);
    assert_eq!(ran.ids_with(&["fail"]), ["protocol/output-schema"]);
}

#[test]
fn the_earlier_runs_settings_hold() {
    let source = "--flaw claims-idempotent";
    let project = Project::after("--strict --seed 7 --only protocol/annotations", source);
    project.rerun("", source).exits(1).says("seed 7");
}

#[test]
fn an_inference_that_holds_a_secret_is_not_kept() {
    let words = format!("{ROWS} --arg reason=ghp_0123456789abcdefghijklmn");
    let source = "--style prose --flaw failure-drops-output";
    let project = Project::after(&words, source);
    assert!(!project.read("first.json").contains("ghp_0123"));
    project.rerun(&words, "--style prose").exits(0);
}

#[test]
fn a_rerun_that_would_prove_nothing_is_refused() {
    let project = Project::after(ROWS, BROKEN);
    let bare =
        |file| finish(shellproof().args(["run", "--rerun-failed", file]).current_dir(&project.0));
    bare("first.json").exits(2).says("needs the server again").says("cat source");
    bare("source").exits(2).says("source is not a report");
    project.rerun("--only cancel", BROKEN).exits(2).says("leave no row that failed");
    project.run("--rerun-failed first.json --json fixed.json", "--style json-text").exits(0);
    project
        .run("--rerun-failed fixed.json", BROKEN)
        .exits(2)
        .says("has no row with fail, warn or error");
    project.run("--rerun-failed first.json --json dead.json", "--no-such-option").exits(2);
    project.run("--rerun-failed dead.json", BROKEN).exits(2).says("could not check the server");
}

#[test]
fn a_reruns_report_takes_the_place_of_no_whole_one() {
    let project = Project::after(ROWS, BROKEN);
    let first = project.read("first.json");
    project
        .run("--rerun-failed first.json --json ./first.json", BROKEN)
        .exits(2)
        .says("would replace");
    assert_eq!(project.read("first.json"), first);
    project.run("--rerun-failed first.json --json second.json", BROKEN).exits(1);
    project.run("--baseline second.json", BROKEN).exits(2).says("it is no baseline");
}

#[test]
fn another_tool_does_not_pass_for_the_one_that_failed() {
    let project = Project::after(ROWS, BROKEN);
    let mut first: Value = serde_json::from_str(&project.read("first.json")).unwrap();
    first["inference"].take();
    first["checks"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|it| it["tool"] = "stop_search".into());
    fs::write(project.0.path().join("first.json"), first.to_string()).unwrap();
    project.rerun("", "--style job").exits(2).says("add --tool stop_search");
}

#[test]
fn an_earlier_runs_arg_is_not_sent_again() {
    let project = Project::after(
        &format!("{ROWS} --arg reason=staging"),
        "--style prose --flaw failure-drops-output",
    );
    let ran = project.rerun("", "--style prose").exits(0);
    assert!(!ran.stdout.contains("staging"), "{}", ran.stdout);
}
