//! Nothing outlives a run, and no server can make the harness large.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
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
    let mut command = Command::new(HARNESS);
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
fn after_sigkill_no_server_stays_and_the_next_run_clears_the_folders() {
    let (scratch, root) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let adapter = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&adapter, format!("root: {}", root.path().display())).unwrap();
    let names_in = |folder: &Path| -> Vec<_> {
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect()
    };
    // Behind a wrapper, in another session, deaf to SIGTERM, and silent once it has a folder in
    // the user's root to answer for.
    let wrapper = r#"trap '' TERM; [ -z "$(ls "$2")" ] || exec setsid -w sh -c 'sleep 600; : "$0"' "$1"
        setsid -w "$0" --listen "127.0.0.1:$3" --config "$1"; exit"#;
    let mut command = Command::new(HARNESS);
    command.args(["run", "--only", "confinement/directory-used", "--adapter"]).arg(adapter.path());
    command.args(["--url", "http://127.0.0.1:{port}/", "--header", "Authorization: Bearer abcd"]);
    command.arg("--scratch-dir").arg(scratch.path()).env("SHELLPROOF_TOKEN", "abcd");
    command.args(["--era", "legacy"]);
    command
        .args(["--", "sh", "-c", wrapper, flawed_server(), "{config}"])
        .arg(root.path())
        .arg("{port}");
    let shared = MACHINE.read();
    let mut harness = command.process_group(0).stdout(Stdio::null()).spawn().unwrap();
    eventually("the check begins", || {
        using(scratch.path()).iter().any(|(_, command)| command.starts_with("sh -c sleep 600"))
    });
    drop(shared);

    let next_run = || {
        let words =
            format!("run --only protocol/handshake --scratch-dir {}", scratch.path().display());
        finish(&mut against_flawed(&words, "")).exits(0)
    };
    next_run();
    let [live] = &names_in(scratch.path())[..] else { panic!("a live run's folder was touched") };
    let copied =
        Command::new("cp").arg("-r").arg(live).arg("sp-mycopy").current_dir(&scratch).status();
    assert!(copied.unwrap().success() && names_in(root.path()).len() == 1);

    // The whole group, as a CI runner does it.
    killpg(Pid::from_raw(harness.id() as i32), Signal::SIGKILL).unwrap();
    harness.wait().unwrap();
    eventually("everything ends", || using(scratch.path()).is_empty());
    next_run();
    assert_eq!(names_in(scratch.path()), ["sp-mycopy"]);
    assert!(names_in(root.path()).is_empty());
}

#[test]
fn no_flood_makes_the_harness_large() {
    let _shared = MACHINE.read();
    for (words, flaw, code) in [
        ("run", "huge-line", 2),
        ("run --only truncation --skip */flat-memory", "no-cap", 1),
        ("run --time-scale 0.2 --era legacy", "floods-requests", 2),
        ("run", "endless-tool-list", 2),
        ("run", "huge-key", 2),
        ("run", "json-flood-in-text", 2),
    ] {
        let mut command = Command::new(HARNESS);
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
