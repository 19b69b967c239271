//! The harness's own trouble is an error that names its cause: never a breach, and never a pass.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::*;

/// Checks that start many processes, or read a failure to start one as a result.
const DEMANDING: &str = "--only reaping/still-forking --only reaping/no-* --only reaping/any-tree \
    --only exec/concurrent --only exec/arguments-verbatim --only protocol/socket-stdio --only restart/budget";

#[test]
fn long_replies_need_no_tmpdir() {
    let scratch = tempfile::tempdir().unwrap();
    let mut command = shellproof();
    command.args("run --only truncation/limits --tool exec --scratch-dir".split(' '));
    finish(command.arg(scratch.path()).env("TMPDIR", "/proc")).exits(0).says("1 pass");
}

#[test]
fn a_server_that_got_an_unwritable_tmpdir_from_us_is_not_blamed() {
    let scratch = tempfile::tempdir().unwrap();
    let words = format!("run --only snapshot/success --scratch-dir {}", scratch.path().display());
    finish(against_flawed(&words, "--flaw trims-output").env("TMPDIR", "/proc"))
        .exits(2)
        .says("TMPDIR (/proc) is not writable");
}

#[test]
fn a_full_scratch_folder_is_an_error() {
    let scratch = tempfile::tempdir().unwrap();
    let room = 2 * shellproof_probe::PROGRAM.len() + (400 << 10);
    let script =
        format!(r#"mount -t tmpfs -o size={room},exec none "$0" && exec "$@" --scratch-dir "$0""#);
    let Some(mut command) = in_namespaces(&["--map-root-user", "--mount"]) else { return };
    command.args(["sh", "-c", &script]).arg(scratch.path()).arg(HARNESS);
    let ran = finish(command.args("run --json - --only truncation/limits --tool exec".split(' ')));
    assert_eq!(ran.exits(2).says("No space left").ids_with(&["error"]), ["truncation/limits"]);
}

#[test]
fn low_limits_on_files_are_named() {
    for (limit, cause) in [("--nofile=40", "ulimit -n"), ("--fsize=100000", "File too large")] {
        let mut command = assert_cmd::Command::new("prlimit");
        finish(command.args([limit, HARNESS, "run"])).exits(2).says(cause);
    }
    let mut command = assert_cmd::Command::new("prlimit");
    command.args(["--nofile=128", HARNESS, "run", "--json", "-", "--tool", "exec"]);
    let ran = finish(command.args(DEMANDING.split_whitespace()));
    assert_blameless(&ran, "ulimit -n");
}

#[test]
fn a_process_limit_never_fails_the_reference() {
    let folder = tempfile::tempdir().unwrap();
    // Another user may not be able to reach the build folder.
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let copy = folder.path().join("shellproof");
    assert!(Command::new("install").arg(HARNESS).arg(&copy).status().unwrap().success());
    let mut errors = 0;
    for limit in [2, 30, 70, 140] {
        // The limit does not bind root. In new namespaces it counts this run alone.
        let mut command = Command::new("unshare");
        command.args(["--map-current-user", "--pid", "--fork", "--mount-proc", "prlimit"]);
        if nix::unistd::geteuid().is_root() {
            command.uid(65534).gid(65534);
        }
        if in_namespaces(&["--map-current-user", "--pid", "--fork", "--mount-proc"]).is_none() {
            return;
        }
        command
            .arg(format!("--nproc={limit}"))
            .arg(&copy)
            .current_dir(&folder)
            .env_remove("TMPDIR");
        command.args(["run", "--json", "-", "--tool", "exec"]).args(DEMANDING.split_whitespace());
        let ran = finish(&mut command.into());
        assert_blameless(&ran, "process limit");
        errors += ran.ids_with(&["error"]).len();
    }
    assert!(errors >= 2);
}

#[track_caller]
fn assert_blameless(ran: &Ran, cause: &str) {
    assert!(!ran.rows().is_empty() && !ran.stderr.contains("panicked"), "{}", ran.stderr);
    assert_eq!(ran.ids_with(&["fail", "warn", "skip"]), [""; 0], "{}", ran.stderr);
    for row in ran.rows().iter().filter(|row| row["verdict"] == "error") {
        assert!(row["reason"].as_str().unwrap().contains(cause), "{row}");
    }
}

#[test]
fn a_call_that_cannot_start_is_not_taken_for_a_pass() {
    let mut command =
        against_flawed("run --json - --only reaping/no-zombies", "--flaw refuses-after-a-timeout");
    assert_eq!(finish(&mut command).exits(2).ids_with(&["error"]), ["reaping/no-zombies"]);
}
