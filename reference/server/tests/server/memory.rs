//! No request, and no host that leaves its replies unread, makes the server large.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::process::ChildStdin;

use nix::poll::{PollFd, PollFlags, poll};
use serde_json::{Value, json};

use crate::support::{BINARY, Scratch, Server, assert_contains};

const MIB: usize = 1 << 20;

/// A request of 16 MiB: `start`, then `item` as often as fits, then `end`.
fn filled(start: &str, item: &str, end: &str) -> String {
    format!("{start}{}{end}", item.repeat((16 * MIB - start.len() - end.len()) / item.len()))
}

#[test]
fn a_request_of_16_mib_takes_under_64_mib_whatever_it_holds() {
    let call = r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"exec","arguments":"#;
    let args = format!(r#"{call}{{"cmd":"true","args":"#);
    let most = format!("{}{}", r#"{"":0},"#.repeat(4000), r#""a","#.repeat(41_000));
    let cases = [
        (filled(&format!("{args}["), r#"{"":0},"#, r#"0]}},"id":9}"#), "50000 values"),
        (filled(&format!("{args}["), "0,", r#"0]}},"id":9}"#), "50000 values"),
        (filled(&format!(r#"{args}"["#), r#"\"a\","#, r#"0]"}},"id":9}"#), "50000 values"),
        (format!(r#"{args}[{}0]}}}},"id":9}}"#, "{},".repeat(5000)), "5000 of them objects"),
        (filled(&format!(r#"{args}[{most}"\n"#), "x", r#""]}},"id":9}"#), "args: expected"),
        (
            filled(r#"{"jsonrpc":"2.0","id":9,"method":"x","params":{"a":"\n"#, "x", r#""}}"#),
            "-32601",
        ),
        (filled(&format!(r#"{call}{{"cmd":"\n"#), "x", r#""}},"id":9}"#), "cmd: "),
        (filled(&format!(r#"{args}[],"stdin":"\n"#), "x", r#""}},"id":9}"#), "stdin: "),
        (filled(&format!(r#"{args}[],"env":{{"A":"\n"#), "x", r#""}}},"id":9}"#), "env: "),
        (filled(&format!(r#"{args}[],"\n"#), "x", r#"":0}},"id":9}"#), "unknown argument"),
        (
            filled(&format!(r#"{args}[],"timeout_seconds":"\"\n"#), "x", r#"\""}},"id":9}"#),
            "expected",
        ),
        (
            filled(&format!(r#"{call}{{}},"_meta":{{"a":"\n"#), "x", r#""}},"id":9}"#),
            "cmd: required",
        ),
    ];
    for (request, refusal) in cases {
        let scratch = Scratch::new();
        let mut server = scratch.serve("");
        server.write(request);
        assert_contains(&server.reply(9).to_string(), refusal);
        assert!(server.peak_mib() < 64, "{refusal}: {} MiB", server.peak_mib());
        assert_eq!(server.shell("echo alive"), "alive\n");
    }
}

#[test]
fn a_call_may_have_tens_of_thousands_of_arguments() {
    let scratch = Scratch::new();
    let args = [vec!["-c", "echo $#"], vec!["a,{["; 49_900]].concat();
    let result = scratch.serve("").run("exec", json!({"cmd": "sh", "args": args}));
    assert_eq!(result["stdout"], "49899\n");
}

/// Sends `request` with one id after another, until the server has stopped reading or has `most`.
fn send_until_stalled(stdin: &mut ChildStdin, mut request: Value, most: usize) -> usize {
    for id in 0..most {
        let has_room = poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLOUT)], 2000u16);
        if has_room == Ok(0) {
            return id;
        }
        request["id"] = id.into();
        stdin.write_all(format!("{request}\n").as_bytes()).unwrap();
    }
    most
}

fn unread_server(scratch: &Scratch) -> (Server, ChildStdin, io::PipeReader) {
    let (replies, stdout) = io::pipe().unwrap();
    let mut server = Server::launch(scratch.command(BINARY).stdout(stdout));
    let client = json!({"name": "test", "version": "0"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    server.write(
        json!({"jsonrpc": "2.0", "id": "hello", "method": "initialize", "params": hello})
            .to_string(),
    );
    let stdin = server.take_stdin();
    (server, stdin, replies)
}

#[test]
fn unread_replies_stop_the_reading_of_requests_and_none_is_lost() {
    let scratch = Scratch::new();
    let (server, mut stdin, replies) = unread_server(&scratch);
    let list = json!({"jsonrpc": "2.0", "method": "tools/list"});
    let sent = send_until_stalled(&mut stdin, list, 30_000);
    assert!(sent < 30_000 && server.peak_mib() < 64, "{sent}: {} MiB", server.peak_mib());
    let lines = BufReader::new(replies).lines().skip(1).take(sent);
    assert_eq!(lines.filter(|line| line.as_ref().unwrap().contains("run_command")).count(), sent);
}

#[test]
fn a_host_that_leaves_with_its_replies_unread_is_not_waited_for() {
    let scratch = Scratch::new();
    let (server, mut stdin, _replies) = unread_server(&scratch);
    send_until_stalled(&mut stdin, json!({"jsonrpc": "2.0", "method": "tools/list"}), 30_000);
    drop(stdin);
    assert!(server.ended().status.success());
}

#[test]
fn large_results_are_built_only_as_the_host_reads() {
    const CALLS: usize = 20;
    let scratch = Scratch::new();
    let (server, mut stdin, replies) = unread_server(&scratch);
    // Escaping makes 9 MiB of each.
    let args = ["-c", "800000", "/dev/zero"];
    let arguments = json!({"cmd": "head", "args": args, "max_output_bytes": MIB});
    let params = json!({"name": "exec", "arguments": arguments});
    let call = json!({"jsonrpc": "2.0", "method": "tools/call", "params": params});
    assert_eq!(send_until_stalled(&mut stdin, call, CALLS), CALLS);
    let lines = BufReader::new(replies).lines().skip(1).take(CALLS);
    assert_eq!(lines.filter(|line| line.as_ref().unwrap().len() > 9 * MIB).count(), CALLS);
    assert!(server.peak_mib() < 96, "{} MiB", server.peak_mib());
}
