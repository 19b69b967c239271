//! Nothing outlives a run, and no server can make the harness large.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::*;

/// The live processes whose command line names `folder`, other than the harness.
fn using(folder: &Path) -> Vec<(String, String)> {
    let describe = |entry: std::fs::DirEntry| {
        let command = String::from_utf8(std::fs::read(entry.path().join("cmdline")).ok()?).ok()?;
        Some((std::fs::read_to_string(entry.path().join("stat")).ok()?, command.replace('\0', " ")))
    };
    let inside = format!("{}/sp-", folder.display());
    std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(describe)
        .filter(|(_, command)| command.contains(&inside))
        .collect()
}

/// `/proc` sends no events.
fn eventually(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn start(scratch: &Path, only: &str, flaws: &str) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shellproof"));
    command.args(["run", "--only", only, "--scratch-dir"]).arg(scratch);
    command.args(["--", flawed_server(), "--config", "{config}"]).args(flaws.split(' '));
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

const LEAKS_EVERYTHING: &str =
    "--flaw ignores-timeout --flaw ignores-eof --flaw no-guardian --flaw no-sweep-on-return";

#[test]
fn a_leaky_server_leaves_nothing_behind() {
    let (_shared, scratch) = (MACHINE.read(), tempfile::tempdir().unwrap());
    assert_eq!(
        start(scratch.path(), "reaping/on-return", LEAKS_EVERYTHING).wait().unwrap().code(),
        Some(1)
    );
    assert_eq!(using(scratch.path()), []);
    assert_eq!(std::fs::read_dir(scratch.path()).unwrap().count(), 0);
}

fn end_with_a_stopped_probe(signal: Signal) -> (tempfile::TempDir, std::process::ExitStatus) {
    let (_shared, scratch) = (MACHINE.read(), tempfile::tempdir().unwrap());
    let mut harness = start(scratch.path(), "timeout/*ed", LEAKS_EVERYTHING);
    eventually("a probe stops", || {
        using(scratch.path()).iter().any(|(stat, _)| stat.contains(") T "))
    });
    kill(Pid::from_raw(harness.id() as i32), signal).unwrap();
    let status = harness.wait().unwrap();
    (scratch, status)
}

#[test]
fn ctrl_c_leaves_nothing_behind() {
    let (scratch, status) = end_with_a_stopped_probe(Signal::SIGINT);
    assert_eq!(status.code(), Some(130));
    assert_eq!(using(scratch.path()), []);
    assert_eq!(std::fs::read_dir(scratch.path()).unwrap().count(), 0);
}

#[test]
fn probes_end_by_themselves_when_the_harness_is_killed() {
    let (scratch, _) = end_with_a_stopped_probe(Signal::SIGKILL);
    eventually("everything ends", || using(scratch.path()).is_empty());
}

#[test]
fn a_400_mb_line_gets_a_verdict_in_bounded_memory() {
    let _shared = MACHINE.read();
    for (words, flaw, code) in
        [("run", "huge-line", 2), ("run --only truncation --skip */flat-memory", "no-cap", 1)]
    {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shellproof"));
        command.args(words.split(' ')).args(["--", flawed_server(), "--flaw", flaw]);
        let mut harness = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let (peak, status) = (std::cell::Cell::new(0), format!("/proc/{}/status", harness.id()));
        // A zombie has no figure, so the last one read is the peak.
        eventually("the run ends", || {
            let status = std::fs::read_to_string(&status).unwrap();
            let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
            line.map(|line| peak.set(line.split_whitespace().next().unwrap().parse().unwrap()))
                .is_none()
        });
        assert_eq!(harness.wait().unwrap().code(), Some(code));
        assert!((1..100 << 10).contains(&peak.get()), "{flaw}: {} KiB", peak.get());
    }
}

#[test]
fn a_wrapper_changes_no_verdict() {
    let words = "run --json - --only shutdown --only reaping/no-zombies";
    let server = "--flaw signals-abandon-calls --flaw no-wait-after-kill";
    let direct = finish(&mut against_flawed(words, server));
    let line = format!("{} {server}; exit", flawed_server());
    let wrapped = finish(shellproof().args(words.split(' ')).args(["--", "sh", "-c", &line]));
    for ran in [direct, wrapped] {
        assert_eq!(
            ran.ids_with(&["fail", "warn"]),
            ["reaping/no-zombies", "shutdown/signal-reaps", "shutdown/kill-reaps"]
        );
    }
}
