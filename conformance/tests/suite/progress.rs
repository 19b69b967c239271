//! A run that is watched through a pipe, interrupted, or left with nothing to judge.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::*;

#[test]
fn an_interrupted_run_reports_what_it_had_finished_and_nothing_else() {
    let (_shared, folder) = (MACHINE.read(), tempfile::tempdir().unwrap());
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    // The first row runs in both eras. The second waits for 30 s, and the third for all the others.
    let words = "run --slow --only protocol/not-read-only --only timeout/default --only detach/last-statement \
                 --json json --junit xml --markdown md --expected-failures known --update-expected";
    let mut command = Command::new(HARNESS);
    command.args(words.split_whitespace()).args([
        "--",
        flawed_server(),
        "--flaw",
        "claims-read-only",
    ]);
    command.current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut harness = command.spawn().unwrap();
    let mut lines = BufReader::new(harness.stderr.take().unwrap()).lines();
    let first = lines.next().unwrap().unwrap();
    kill(Pid::from_raw(harness.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(harness.wait().unwrap().code(), Some(143));
    assert!(first.starts_with("[2/4, ") && first.ends_with("protocol is done"), "{first}");

    let report: Value = serde_json::from_str(&read("json")).unwrap();
    let verdicts: Vec<_> =
        report["checks"].as_array().unwrap().iter().map(|it| &it["verdict"]).collect();
    assert_eq!(verdicts, ["fail", "skip", "skip"]);
    assert_eq!(report["partial"], true);
    assert!(read("xml").contains("<error message=\"the server was interrupted"));
    assert!(read("md").contains("this report is partial"));
    assert!(!folder.path().join("known").exists());
}

#[test]
fn a_run_that_judges_nothing_does_not_pass() {
    let ran = finish(&mut against_flawed("run --only http --junit -", ""));
    ran.exits(2).says("the server was not judged").says("<error");
}
