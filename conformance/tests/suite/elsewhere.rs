//! Commands that do not share the harness's folder, or may use no socket.
//!
//! `.ci/elsewhere.sh` does the same with real sandboxes.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use assert_cmd::Command;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use shellproof_probe::tcp::{self, Knock};
use shellproof_probe::{PROGRAM, wire};
use tempfile::TempDir;

use crate::forwarder::{Failure, Forwarder};
use crate::support::*;

/// Deaths, lives, a stopped process, the server's own process, and a program that is missing.
const ROWS: &str = "--only reaping/on-return --only detach/survives-return --only timeout/stopped \
                    --only shutdown/kill-reaps --only exec/missing-program";

/// The probe, in a folder that is not the harness's.
fn installed() -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("installed").display().to_string();
    finish(shellproof().args(["probe", "--output", &path])).exits(0);
    (folder, path)
}

/// `shellproof WORDS` against the flawed server, which starts once `sh` has run `prelude`.
fn after(prelude: &str, words: &str, server_words: &str) -> Command {
    let mut command = shellproof();
    command.args(words.split_whitespace());
    command.args(["--", "sh", "-c", &format!(r#"{prelude}; exec "$0" "$@""#), flawed_server()]);
    command.args(server_words.split_whitespace());
    command
}

fn put_script(folder: &Path, name: &str, text: &str) {
    // Not by this process, one of whose threads may fork while the file is open.
    let mut write = Command::new("sh");
    write.args(["-c", r#"cat >"$0" && chmod +x "$0""#]).arg(folder.join(name));
    write.write_stdin(format!("#!/bin/sh\n{text}\n")).ok().unwrap();
}

fn delivered_folder(report: &str) -> PathBuf {
    let found = regex::Regex::new("/tmp/shellproof-[a-z]{16}").unwrap().find(report);
    found.unwrap_or_else(|| panic!("no folder in {report}")).as_str().into()
}

#[test]
fn the_probe_is_written_out_whole_and_runnable() {
    let (_folder, path) = installed();
    assert!(fs::read(&path).unwrap() == PROGRAM);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o755);
    assert!(shellproof().args(["probe", "--output", "-"]).ok().unwrap().stdout == PROGRAM);
}

#[test]
fn over_tcp_a_sound_server_passes_and_rows_about_the_folder_skip() {
    let (_folder, probe) = installed();
    let words = format!("run --json - --probe {probe} {ROWS} --only confinement/directory-used");
    let ran = finish(&mut against_flawed(&words, "")).exits(0).says("over TCP, at 127.0.0.1:");
    assert_eq!(ran.ids_with(&["pass"]).len(), 5);
    assert_eq!(ran.ids_with(&["skip"]), ["confinement/directory-used"]);
}

#[test]
fn over_tcp_a_leak_is_caught_and_the_rerun_keeps_the_options() {
    let (_folder, probe) = installed();
    let words = format!("run --probe {probe} --reach localhost --only reaping/on-return");
    finish(&mut against_flawed(&words, "--flaw no-sweep-on-return"))
        .exits(1)
        .says("still alive")
        .says(&format!("--probe {probe} --reach localhost"));
}

#[test]
fn without_the_socket_probes_go_through_files() {
    let judge = |words: &str, flaw| finish(&mut after("rm {dir}/witness", words, flaw));
    assert_eq!(judge(&format!("run --json - {ROWS}"), "").exits(0).ids_with(&["pass"]).len(), 5);
    judge("run --only reaping/on-return", "--flaw no-sweep-on-return").exits(1).says("still alive");
}

#[test]
fn a_lost_link_is_an_error_and_neither_a_death_nor_a_life() {
    let (_folder, probe) = installed();
    let try_with = |failure, flaw, reason: &str| {
        let listen = free_address();
        let forwarder = Forwarder::to(listen, failure);
        let link = format!("--probe {probe} --listen {listen} --reach {}", forwarder.address);
        let words = format!("run --json - --only reaping/orphans {link}");
        let ran = finish(&mut against_flawed(&words, flaw)).exits(2).says(reason);
        assert_eq!(ran.ids_with(&["error"]), ["reaping/orphans"], "{}", ran.stderr);
    };
    std::thread::scope(|scope| {
        // The orphan is leaked, and would seem to have been killed.
        let leak = "--flaw no-sweep-on-return";
        scope.spawn(|| try_with(Failure::CutsOne, leak, "lost its TCP link"));
        scope.spawn(|| try_with(Failure::GoesAway, leak, "may have been lost"));
        // It is killed, and would seem to have been leaked.
        scope.spawn(|| try_with(Failure::FallsSilent, "", "open and silent"));
    });
}

#[test]
fn the_port_gives_a_stranger_nothing_and_a_crowd_of_them_keeps_no_probe_out() {
    let (folder, probe) = installed();
    let (listen, gate) = (free_address(), folder.path().join("gate"));
    // The run listens, and then its first launch waits at the gate.
    Command::new("mkfifo").arg(&gate).ok().unwrap();
    let prelude = format!("[ ! -p {0} ] || {{ cat {0}; rm {0}; }}", gate.display());
    let words = format!("run --only exec/exit-code --probe {probe} --listen {listen}");
    let run = std::thread::spawn(move || finish(&mut after(&prelude, &words, "")));
    let gate = fs::File::create(gate).unwrap();
    let connect = || {
        let stream = TcpStream::connect(listen).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        stream
    };
    let is_turned_away = |mut stream: &TcpStream| matches!(stream.read(&mut [0]), Ok(0));

    let script = format!("s1{}", tcp::suffix(&tcp::spell(&[0; 12]), &listen.to_string()));
    let knock = Knock { script, version: tcp::VERSION.into(), reports_loss: false };
    for message in [wire::encode(&knock), u32::MAX.to_le_bytes().into()] {
        let mut stranger = connect();
        stranger.write_all(&message).unwrap();
        assert!(is_turned_away(&stranger));
    }
    let crowd = Vec::from_iter((0..300).map(|_| connect()));
    assert!(is_turned_away(&crowd[0]));
    drop(gate);
    run.join().unwrap().exits(0);
}

#[test]
fn a_delivery_keeps_to_the_tools_limit_and_leaves_nothing_behind() {
    let sh = which::which("sh").unwrap();
    // The second says nothing, so that only the checksum shows it.
    for too_long in ["echo 'error: the command is too long'; exit 1", "exit 0"] {
        let folder = tempfile::tempdir().unwrap();
        let text = format!(r#"[ ${{#2}} -le 20000 ] || {{ {too_long}; }}; exec {sh:?} "$@""#);
        put_script(folder.path(), "sh", &text);
        let prelude = format!("PATH={}:$PATH", folder.path().display());
        let ran =
            finish(&mut after(&prelude, "run --deliver --only snapshot/success", "")).exits(0);
        assert!(!delivered_folder(&ran.stdout).exists());
    }
}

#[test]
fn each_launch_that_has_a_new_tmp_gets_the_probe() {
    if in_namespaces(&["--map-root-user", "--mount"]).is_none() {
        return;
    }
    let mut command = shellproof();
    command.args(
        "run --json - --deliver --fresh --only exec/exit-code --only timeout/fires".split(' '),
    );
    // The server itself may lie in /tmp.
    let script = "exec 9<$0; mount -t tmpfs none /tmp && cat <&9 >/tmp/s && chmod +x /tmp/s && \
                  cd /tmp && exec ./s 9<&-";
    command.args(["--", "unshare", "--map-root-user", "--mount", "sh", "-c", script]);
    let ran = finish(command.arg(flawed_server())).exits(0);
    assert_eq!(ran.ids_with(&["pass"]).len(), 2);
}

#[test]
fn ctrl_c_takes_a_delivery_back() {
    let _shared = MACHINE.read();
    let mut harness = std::process::Command::new(HARNESS);
    harness.args(["run", "--deliver", "--jobs", "1", "--", flawed_server()]);
    let mut harness = harness.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut heading = String::new();
    let mut stdout = BufReader::new(harness.stdout.take().unwrap());
    while !heading.contains("delivered to") {
        assert_ne!(stdout.read_line(&mut heading).unwrap(), 0, "{heading}");
    }
    let folder = delivered_folder(&heading);
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    kill(Pid::from_raw(harness.id() as i32), Signal::SIGINT).unwrap();
    stdout.read_to_string(&mut heading).unwrap();
    assert_eq!(harness.wait().unwrap().code(), Some(130));
    assert!(!folder.exists());
}

#[test]
fn a_delivery_says_what_stands_in_its_way() {
    for (program, text, expected) in [
        ("uname", "echo Linux s390x", "the commands run on Linux s390x, and this probe is for"),
        ("mkdir", "exit 1", "no folder can be made in /tmp"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        put_script(folder.path(), program, text);
        let prelude = format!("PATH={}:$PATH", folder.path().display());
        finish(&mut after(&prelude, "run --deliver", "")).exits(2).says(expected).says("--probe");
    }
}

#[test]
fn nothing_is_delivered_to_a_terminal_that_shows_no_output() {
    let ran = finish(&mut against_flawed("run --deliver", "--style terminal")).exits(2);
    assert!(!ran.says("--probe PATH").stderr.contains("may have left"));
}

#[test]
fn a_probe_that_is_not_heard_gets_the_hint_that_fits() {
    let (folder, probe) = installed();
    put_script(folder.path(), "foreign", "echo cannot execute binary file >&2; exit 126");
    let foreign = format!("--probe {}/foreign", folder.path().display());
    let nowhere = format!("--probe {probe} --reach {}", free_address());
    for (prelude, options, hint) in [
        ("rm {dir}/shellproof-probe", "", "send it through the tool with --deliver"),
        ("rm {dir}/witness {dir}/.witness", "", "give --listen ADDRESS"),
        (":", "--probe /nonexistent/probe", "find no probe at /nonexistent/probe"),
        (":", &nowhere, "install shellproof where they run"),
        (":", &foreign, "not for the processor"),
    ] {
        finish(&mut after(prelude, &format!("run {options}"), "")).exits(2).says(hint);
    }
}

#[test]
fn a_probe_of_another_version_is_named_as_that() {
    let (_folder, probe) = installed();
    let other = "0".repeat(tcp::VERSION.len());
    let replace = format!("s/{}/{other}/", tcp::VERSION);
    Command::new("sed").env("LC_ALL", "C").args(["-i", &replace, &probe]).ok().unwrap();
    finish(&mut against_flawed(&format!("run --probe {probe}"), ""))
        .exits(2)
        .says("another version");
}

#[test]
fn bad_options_are_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (options, complaint) in [
        ("--deliver --probe p", "cannot be used with"),
        ("--listen nowhere", "expected IP or IP:PORT"),
        ("--listen 0.0.0.0", "say with --reach"),
        (&format!("--listen {}", taken.local_addr().unwrap()), "cannot --listen on"),
        ("--reach a;b", "expected HOST or HOST:PORT"),
        ("--reach a:70000", "expected HOST or HOST:PORT"),
    ] {
        finish(&mut against_flawed(&format!("run {options}"), "")).exits(2).says(complaint);
    }
}

/// The table of flaws has the server that declares it and spares them.
#[test]
fn a_pid_namespace_for_each_command_conforms_with_detached_killed() {
    let options = ["--map-current-user", "--pid", "--fork", "--kill-child"];
    if in_namespaces(&options).is_none() {
        return;
    }
    let (folder, probe) = installed();
    let confined = format!(r#"exec unshare {} sh -c "{probe} $*; exit""#, options.join(" "));
    put_script(folder.path(), "confined", &confined);
    let words = format!(
        "run --json - --strict --only detach --only cancel/spares-detached --only reaping/any-tree \
         --cases 4 --probe {} --adapter {}",
        folder.path().join("confined").display(),
        repository().join("fixtures/flawed/detached-killed.yaml").display()
    );
    let ran = finish(&mut against_flawed(&words, "")).exits(0).says("declared `detached: killed`");
    assert_eq!(ran.ids_with(&["skip"]), ["detach/multiplexers"]);
}
