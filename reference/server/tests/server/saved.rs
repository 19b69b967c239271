//! Output that is cut, and kept whole in a file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::faults::confined;
use crate::support::{BINARY, Scratch, Server, assert_contains, eventually};

fn serve(scratch: &Scratch) -> Server {
    Server::start(scratch.command(BINARY).arg("--preset=agent").env("TMPDIR", scratch.path()))
}

fn run(server: &mut Server, command: &str) -> Value {
    server.run("run_command", json!({"command": command}))
}

fn file(result: &Value) -> PathBuf {
    result["stdout_file"].as_str().unwrap_or_else(|| panic!("no file in {result}")).into()
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

#[test]
fn only_a_stream_that_is_cut_is_saved_byte_for_byte_and_privately() {
    let scratch = Scratch::new();
    let mut server = serve(&scratch);
    assert_eq!(run(&mut server, "head -c 8192 /dev/zero")["truncated"], false);
    assert!(is_empty(scratch.path()));

    let command = r"printf '\377'; seq 3000; echo last >&2";
    let result = server.call("run_command", json!({"command": command}));
    let fields = &result["structuredContent"];
    let path = file(fields);
    let numbers: String = (1..=3000).map(|number| format!("{number}\n")).collect();
    assert_eq!(fs::read(&path).unwrap(), [b"\xff", numbers.as_bytes()].concat());
    assert_eq!((fields.get("stderr_file"), &fields["stderr"]), (None, &json!("last\n")));
    let second_line = result["content"][0]["text"].as_str().unwrap().lines().nth(1).unwrap();
    assert_eq!(second_line, format!("all of stdout is in {}", path.display()));
    assert_eq!(path.parent().unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_jobs_file_holds_what_earlier_reads_gave_too() {
    let scratch = Scratch::new();
    let (mut server, fifo) = (serve(&scratch), scratch.fifo("hold"));
    let command = "echo first; cat hold; seq 9000";
    let id = &server.run("run_command", json!({"command": command, "until": "first"}))["job"];
    drop(fifo.reader());
    let saved = fs::read_to_string(file(&server.run("job", json!({"id": id, "wait": "60s"}))));
    assert!(saved.is_ok_and(|text| text.starts_with("first\n1\n") && text.ends_with("\n9000\n")));
}

#[test]
fn a_stream_keeps_64_mib_and_all_together_256_with_the_oldest_going_first() {
    let scratch = Scratch::new();
    let mut server = serve(&scratch);
    let over = run(&mut server, "head -c 65M /dev/zero");
    assert_contains(over["note"].as_str().unwrap(), "incomplete: only the first 64 MiB");
    assert_eq!(file(&over).metadata().unwrap().len(), 64 << 20);
    let whole: Vec<Value> = (0..3).map(|_| run(&mut server, "head -c 64M /dev/zero")).collect();
    assert!(file(&over).exists() && whole.iter().all(|result| result.get("note").is_none()));
    let note = run(&mut server, "seq 9000")["note"].to_string();
    assert_contains(&note, &format!("{} was removed to make room", file(&over).display()));
    assert!(!file(&over).exists() && whole.iter().all(|result| file(result).exists()));
}

#[test]
fn trouble_with_the_disk_costs_the_file_and_never_the_call() {
    let scratch = Scratch::new();
    let mut server = serve(&scratch);
    fs::remove_dir_all(file(&run(&mut server, "seq 9000")).parent().unwrap()).unwrap();
    assert!(file(&run(&mut server, "seq 9000")).exists());

    server.set_limit(Command::new("prlimit"), "fsize", 100_000);
    let mut nowhere = scratch.command(BINARY);
    let homeless = Server::start(nowhere.arg("--preset=agent").env("TMPDIR", "missing"));
    for mut server in [server, homeless] {
        let result = run(&mut server, "seq 99999");
        assert_eq!((&result["exit_code"], result.get("stdout_file")), (&json!(0), None));
        assert!(result["stdout"].as_str().unwrap().ends_with("\n99999\n"));
        assert_contains(result["note"].as_str().unwrap(), "stdout is not saved: ");
    }
}

#[test]
fn the_folder_goes_with_the_server_however_it_ends() {
    for signal in [None, Some(Signal::SIGTERM), Some(Signal::SIGKILL)] {
        let scratch = Scratch::new();
        let mut server = serve(&scratch);
        assert!(file(&run(&mut server, "seq 9000")).exists());
        match signal {
            Some(signal) => server.signal(signal),
            None => drop(server.take_stdin()),
        }
        assert!(eventually(|| is_empty(scratch.path())), "{signal:?}");
    }
}

#[test]
fn a_result_that_is_cut_is_too_small_for_hosts_to_cut_again() {
    let scratch = Scratch::new();
    let mut server = serve(&scratch);
    for word in ["y", "\x1b[1m\"\x1b[0m"] {
        let lines = format!("yes '{word}' | head -c 100000");
        let result = run(&mut server, &format!("{lines}; {lines} >&2; echo last >&2"));
        let json = result.to_string();
        assert!(json.len() < 11_000 && json.matches(r"\n").count() < 1900, "{}", json.len());
        assert!(result["stderr"].as_str().unwrap().ends_with("last\n"));
    }
}

#[test]
fn a_file_that_no_longer_holds_the_output_is_not_named() {
    let changes =
        [": >$F", "echo more >>$F", "sed -i s/1/2/ $F", "printf 2 1<>$F; touch -d @0 $F", "rm $F"];
    for (change, rest) in changes.into_iter().flat_map(|it| [(it, ""), (it, "seq 9000")]) {
        let scratch = Scratch::new();
        let (mut server, fifo) = (serve(&scratch), scratch.fifo("hold"));
        let command = format!("seq 9000; cat hold; {rest}");
        let first = server.run("run_command", json!({"command": command, "until": "9000\n"}));
        server.run("run_command", json!({"command": change, "env": {"F": file(&first)}}));
        drop(fifo.reader());
        let last = server.run("job", json!({"id": first["job"], "wait": "60s"}));
        assert_eq!(last.get("stdout_file"), None, "{change}");
        assert_contains(last["note"].as_str().unwrap(), "stdout is not saved: its file was");
    }
}

#[test]
fn a_small_tmpdir_keeps_three_quarters_of_its_room_and_of_its_files() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.join("tmp")).unwrap();
    let Some(mut command) = confined(&scratch, "mount -t tmpfs -o size=8m,nr_inodes=40 none tmp")
    else {
        return;
    };
    let mut server =
        Server::start(command.arg("--preset=agent").env("TMPDIR", scratch.join("tmp")));
    for _ in 0..10 {
        file(&run(&mut server, "head -c 900K /dev/zero"));
    }
    server.shell("head -c 6M /dev/zero >tmp/own && rm tmp/own");
    let flood = run(&mut server, "head -c 9M /dev/zero");
    assert_contains(flood["note"].as_str().unwrap(), "only the first 2 MiB");
    for _ in 0..40 {
        file(&run(&mut server, "seq 3000"));
    }
    server.shell("cd tmp && touch $(seq 28)");
}
