//! The ways in which real hosts start a server, neglect it and leave it.

use std::fs::{self, File};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{BINARY, PATIENCE, Scratch, Server, assert_contains};

#[test]
fn eof_before_the_handshake_is_a_clean_exit() {
    let scratch = Scratch::new();
    let ended = Server::launch(&mut scratch.command(BINARY)).close();
    assert_eq!((ended.status.code(), ended.unread.len(), ended.log.as_str()), (Some(0), 0, ""));
}

#[test]
fn stdin_may_be_a_file() {
    let scratch = Scratch::new();
    fs::write(scratch.join("input"), r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#).unwrap();
    let input = File::open(scratch.join("input")).unwrap();
    let mut server = Server::launch(scratch.command(BINARY).stdin(input));
    assert_eq!(server.reply(1)["result"], json!({}));
    assert!(server.ended().status.success());
}

#[test]
fn blocked_and_ignored_signals_are_undone() {
    let scratch = Scratch::new();
    let mut command = scratch.command("env");
    let mut server = Server::start(command.args(["--block-signal", "--ignore-signal", BINARY]));
    assert_eq!(server.run("run_command", json!({"command": "kill $$"}))["signal"], "SIGTERM");
    assert_eq!(server.run("run_command", json!({"command": "exit 7"}))["exit_code"], 7);
    server.signal(Signal::SIGTERM);
    assert!(server.ended().status.success());
}

#[test]
fn an_empty_environment_still_finds_programs() {
    let scratch = Scratch::new();
    let mut server = Server::start(scratch.command(BINARY).env_clear());
    assert_eq!(server.run("exec", json!({"cmd": "true"}))["exit_code"], 0);
}

#[test]
fn an_unread_stderr_blocks_neither_commands_nor_the_exit() {
    let scratch = Scratch::new();
    let (fifo, (_unread, stderr)) = (scratch.fifo("hold"), std::io::pipe().unwrap());
    let config = "before: [{command: 'head -c 8M /dev/zero; cat hold'}]";
    let mut server = Server::start(scratch.configured(config).stderr(stderr));
    let _past_its_output = fifo.reader();
    (0..2000).for_each(|_| server.write("each of these lines is logged"));
    assert_eq!(server.shell("echo alive"), "alive\n");
    assert!(server.close().status.success());
}

#[test]
fn what_an_unread_stderr_has_missed_is_counted() {
    let scratch = Scratch::new();
    let (fifo, (unread, stderr)) = (scratch.fifo("hold"), std::io::pipe().unwrap());
    let config = "before: [{command: 'head -c 8M /dev/zero; cat hold'}]";
    let server = Server::start(scratch.configured(config).stderr(stderr));
    let _past_its_output = fifo.reader();
    let log = std::thread::spawn(|| std::io::read_to_string(unread).unwrap());
    server.close();
    let log = log.join().unwrap();
    let counts = log.split("[... ").skip(1).map(|rest| rest.split(' ').next().unwrap());
    let omitted: usize = counts.map(|count| count.parse::<usize>().unwrap()).sum();
    assert!(omitted > 0);
    assert_eq!(omitted + log.matches('\0').count(), 8 << 20);
}

#[test]
fn a_call_cut_short_by_a_signal_says_so() {
    let scratch = Scratch::new();
    let (mut server, fifo) = (scratch.serve(""), scratch.fifo("hold"));
    let id = server.send_shell("cat hold");
    let running = fifo.reader();
    server.signal(Signal::SIGHUP);
    assert_contains(&server.reply(id).to_string(), "shutting down; the command was stopped");
    assert!(running.is_gone_within(Duration::ZERO));
    assert!(server.ended().status.success());
}

#[test]
fn after_sigkill_the_guardian_ends_calls_and_before_commands() {
    let scratch = Scratch::new();
    let fifos = [scratch.fifo("service"), scratch.fifo("call")];
    let mut server = scratch.serve("before: [{command: cat service}]");
    server.send_shell("timeout 60 cat call");
    let running = fifos.each_ref().map(|fifo| fifo.reader());
    // A reply shows that the server is past both spawns.
    server.request("ping", json!({}));
    server.signal(Signal::SIGKILL);
    assert!(running.iter().all(|reader| reader.is_gone_within(PATIENCE)));
}

#[test]
fn the_advice_in_the_tool_descriptions_keeps_a_process() {
    let scratch = Scratch::new();
    let (mut server, fifos) = (scratch.serve(""), [scratch.fifo("a"), scratch.fifo("b")]);
    server.run("exec", json!({"cmd": "setsid", "args": ["-f", "timeout", "60", "cat", "a"]}));
    server.shell("setsid timeout 60 cat b >log 2>&1 &");
    let detached = fifos.each_ref().map(|fifo| fifo.reader());
    assert!(server.close().status.success());
    assert!(!detached.iter().any(|reader| reader.is_gone_within(Duration::ZERO)));
}

#[test]
fn no_character_at_which_a_host_ends_a_line_is_sent_raw() {
    let scratch = Scratch::new();
    let (mut server, text) = (scratch.serve(""), "a\u{2028}b\u{2029}c\u{85}é");
    server.send_shell(&format!("printf {text}"));
    let line = server.next_line();
    assert!(!line.contains(['\u{2028}', '\u{2029}', '\u{85}']), "{line}");
    let reply: serde_json::Value = serde_json::from_str(&line).unwrap();
    assert_eq!(reply["result"]["structuredContent"]["stdout"], text);
}

#[test]
fn a_tilde_that_no_shell_expanded_is_the_home() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.join("project")).unwrap();
    for (given, folder) in [("~", "[scratch]\n"), ("~/project", "[scratch]/project\n")] {
        let mut command = scratch.command(BINARY);
        let mut server = Server::start(command.args(["--working-dir", given]).current_dir("/"));
        assert_eq!(scratch.redact(&server.shell("pwd")), folder);
    }
}

#[test]
fn arguments_that_hosts_add_are_ignored_by_every_tool() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    for (tool, mut arguments) in [
        ("exec", json!({"cmd": "true"})),
        ("run_command", json!({"command": ":"})),
        ("job", json!({})),
    ] {
        arguments["wait_for_previous"] = true.into();
        arguments["toolCallId"] = "call_1".into();
        server.run(tool, arguments.clone());
        arguments["wait_for_next"] = true.into();
        assert_contains(&server.refusal(tool, arguments), "unknown argument wait_for_next");
    }
}
