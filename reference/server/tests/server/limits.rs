//! Every stated limit, from both sides, and running out of what the system provides.

use std::process::Command;

use nix::sys::resource::{Resource, getrlimit};
use serde_json::{Value, json};

use crate::support::{Scratch, Server, assert_contains};

const MIB: usize = 1 << 20;

#[test]
fn memory_stays_under_16_mib_while_a_command_prints_1_gib() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let flood = json!({"cmd": "head", "args": ["-c", "1G", "/dev/zero"], "timeout_seconds": 300});
    let result = server.run("exec", flood);
    assert_eq!(result["stdout_bytes"], 1024 * MIB);
    assert!(server.peak_mib() < 16, "{} MiB", server.peak_mib());
}

#[test]
fn no_reply_exceeds_10_mib() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let script = "head -c 1M /dev/zero; head -c 1M /dev/zero >&2";
    let arguments = json!({"cmd": "sh", "args": ["-c", script], "max_output_bytes": MIB});
    let mut reply_to = |method: &str, params| {
        let id = server.send(method, params);
        let line = server.next_line();
        assert!(line.len() < 10 * MIB, "{} bytes", line.len());
        let reply: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(reply["id"], id);
        reply
    };
    let reply = reply_to("tools/call", json!({"name": "exec", "arguments": arguments}));
    assert_eq!(reply["result"]["structuredContent"]["stdout_truncated"], true);
    assert_eq!(reply["result"]["structuredContent"]["stderr_truncated"], true);
    // Nor does an error that would echo what was sent.
    assert!(reply_to(&"x".repeat(11 * MIB), json!({}))["error"].is_object());
}

#[test]
fn a_request_over_16_mib_is_refused_even_with_its_id_last() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let request = |length: usize| {
        let start = r#"{"jsonrpc":"2.0","method":"ping","params":{"id":1,"padding":"\"}"#;
        let end = r#""},"id":99}"#;
        format!("{start}{}{end}", "x".repeat(length - start.len() - end.len()))
    };
    server.write(request(16 * MIB));
    assert_eq!(server.reply(99)["result"], json!({}));
    for length in [16 * MIB + 1, 17 * MIB] {
        server.write(request(length));
        assert_eq!(server.reply(99)["error"]["message"], "the request is over the limit of 16 MiB");
    }
    assert_eq!(server.shell("echo alive"), "alive\n");
}

#[test]
fn stdin_may_be_8_mib() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let count = |length| json!({"cmd": "wc", "args": ["-c"], "stdin": "x".repeat(length)});
    assert_eq!(server.run("exec", count(8 * MIB))["stdout"], "8388608\n");
    assert_contains(&server.refusal("exec", count(8 * MIB + 1)), "stdin: 8388609 bytes is over");
}

#[test]
fn commands_arguments_and_paths_have_limits() {
    let scratch = Scratch::new();
    let (mut server, longest) = (scratch.serve(""), "#".repeat(131_071));
    assert_eq!(server.shell(&longest), "");
    let refusal = server.refusal("run_command", json!({"command": format!("{longest}#")}));
    assert_eq!(refusal, "command: 131072 bytes is over the limit of 131071");
    let words = |count| json!({"cmd": "true", "args": vec![&longest; count]});
    assert_eq!(server.run("exec", words(7))["exit_code"], 0);
    assert_contains(&server.refusal("exec", words(8)), "over the limit of 1048576");
    let refusal = server.refusal("exec", json!({"cmd": "true", "env": {"A": longest}}));
    assert_contains(&refusal, "env: 131073 bytes is over");
    let refusal = server.refusal("exec", json!({"cmd": "true", "cwd": "x".repeat(4096)}));
    assert_eq!(refusal, "cwd: 4096 bytes is over the limit of 4095");
}

#[test]
fn no_call_exceeds_the_operators_limits() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("connect: {max_output_bytes: 4, max_timeout: 20s}");
    let greedy = json!({"cmd": "echo", "args": ["abcdef"], "max_output_bytes": 100});
    assert_eq!(server.run("exec", greedy)["stdout"], "abcd");
    let refusal = server.refusal("exec", json!({"cmd": "true", "timeout_seconds": 21}));
    assert_eq!(refusal, "timeout_seconds: 21s is above the maximum of 20s");
}

#[test]
fn the_513th_call_in_flight_is_refused_until_one_ends() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let sleep = json!({"name": "exec", "arguments": {"cmd": "sleep", "args": ["60"]}});
    let ids: Vec<u64> = (0..512).map(|_| server.send("tools/call", sleep.clone())).collect();
    assert_contains(&server.refusal("exec", json!({"cmd": "true"})), "the limit is 512");
    server.notify("notifications/cancelled", json!({"requestId": ids[0]}));
    // A cancelled call sends no reply, so only a retry shows that its place is free.
    assert!((0..100_000).any(|_| server.call("exec", json!({"cmd": "true"}))["isError"] == false));
    assert!(server.close().status.success());
}

#[test]
fn running_out_of_descriptors_fails_that_call_alone() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let limit = |server: &Server, soft| server.set_limit(Command::new("prlimit"), "nofile", soft);
    let fifo = scratch.fifo("hold");
    let id = server.send_shell("sleep 60 & cat hold; echo finished");
    let running = fifo.reader();
    limit(&server, 3);
    assert_contains(&server.refusal("exec", json!({"cmd": "true"})), "Too many open files");
    drop(running);
    assert_eq!(server.reply(id)["result"]["structuredContent"]["stdout"], "finished\n");
    limit(&server, 256);
    assert_eq!(server.shell("echo alive"), "alive\n");
}

#[test]
fn running_out_of_processes_fails_that_call_alone() {
    let scratch = Scratch::new();
    let mut server = Server::start(&mut scratch.unprivileged(&scratch.copy_of_server()));
    server.set_limit(scratch.unprivileged("prlimit"), "nproc", 1);
    assert_contains(&server.refusal("exec", json!({"cmd": "true"})), "temporarily unavailable");
    let usual = getrlimit(Resource::RLIMIT_NPROC).unwrap().0;
    server.set_limit(scratch.unprivileged("prlimit"), "nproc", usual);
    assert_eq!(server.shell("echo alive"), "alive\n");
}

#[test]
fn an_id_or_a_token_that_no_reply_could_hold_is_refused_before_it_is_copied() {
    let huge = "x".repeat((16 << 20) - 1024);
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let call = json!({"name": "exec", "arguments": {"cmd": "touch", "args": ["ran"]}});
    let request = json!({"jsonrpc": "2.0", "id": huge, "method": "tools/call", "params": call});
    server.write(request.to_string());
    let reply = server.request("ping", json!({"_meta": {"progressToken": huge}}));
    assert_contains(&reply.to_string(), "too long to be sent back");
    assert!(!scratch.join("ran").exists());
    assert!(server.peak_mib() < 64, "{} MiB", server.peak_mib());
}
