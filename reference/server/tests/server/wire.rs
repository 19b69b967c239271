//! Pins whole messages, in both protocol eras.

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{BINARY, Scratch, Server};

fn modern(mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"},
    });
    params
}

fn normalised(scratch: &Scratch, mut message: Value) -> String {
    message.sort_all_objects();
    let text =
        scratch.redact(&format!("{message:#}")).replace(env!("CARGO_PKG_VERSION"), "[version]");
    Regex::new(r#"("duration_ms": )\d+"#).unwrap().replace_all(&text, "${1}0").into()
}

#[test]
fn opening_with_initialize() {
    let scratch = Scratch::new();
    let mut server = Server::launch(&mut scratch.command(BINARY));
    insta::assert_snapshot!("initialize", normalised(&scratch, server.initialize()));
    let tools = server.request("tools/list", json!({}));
    insta::assert_snapshot!("tool_list", normalised(&scratch, tools));
}

#[test]
fn opening_without_a_handshake() {
    let scratch = Scratch::new();
    let mut server = Server::launch(&mut scratch.command(BINARY));
    let discovered = server.request("server/discover", modern(json!({})));
    let mut listed = server.request("tools/list", modern(json!({})));
    let same_as_before = scratch.serve("").request("tools/list", json!({}));
    assert_eq!(listed["result"]["tools"].take(), same_as_before["result"]["tools"]);
    let call = json!({"name": "exec", "arguments": {"cmd": "echo", "args": ["hello"]}});
    let called = server.request("tools/call", modern(call));
    let without_meta = server.request("tools/call", json!({"name": "exec", "arguments": {}}));
    let replies = json!([discovered, listed, called, without_meta]);
    insta::assert_snapshot!("era_2026_07_28", normalised(&scratch, replies));
}

#[test]
fn results() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("connect: {max_output_bytes: 256}");
    let shell = |command: &str| ("run_command", json!({"command": command}));
    for (name, (tool, arguments)) in [
        ("success", ("exec", json!({"cmd": "cat", "stdin": "héllo\n"}))),
        ("failure", shell("echo out; echo err >&2; exit 3")),
        ("signal", shell("kill -KILL $$")),
        ("timeout", ("run_command", json!({"command": "exec sleep 60", "timeout": "100ms"}))),
        ("background_job", shell("sleep 60 &")),
        ("invalid_utf8", shell(r"printf 'a\377b\0'")),
        ("cut_per_stream", ("exec", json!({"cmd": "seq", "args": ["1000"]}))),
        ("cut_shared", shell("seq 1000; echo err >&2")),
        ("failed_start", ("exec", json!({"cmd": "no-such-program"}))),
        ("refusal", ("exec", json!({"cmd": "true", "timeout_seconds": 301}))),
        ("unknown_tool", ("bash", json!({}))),
    ] {
        let reply = server.request("tools/call", json!({"name": tool, "arguments": arguments}));
        insta::assert_snapshot!(name, normalised(&scratch, reply));
    }
}

#[test]
fn progress_comes_during_a_call_and_never_after_it() {
    let scratch = Scratch::new();
    let (mut server, fifo) = (scratch.serve(""), scratch.fifo("hold"));
    let arguments = json!({"command": "cat hold"});
    let call =
        json!({"name": "run_command", "arguments": arguments, "_meta": {"progressToken": "t"}});
    let id = server.send("tools/call", call);
    let running = fifo.reader();
    insta::assert_snapshot!("progress", normalised(&scratch, server.next()));
    drop(running);
    while server.next()["id"] != id {}
    // Longer than the interval. Without a token, its reply must be the next message.
    server.shell("sleep 1.2");
    assert_eq!(server.close().unread, [""; 0]);
}

#[test]
fn bad_lines_are_answered_where_they_show_an_id() {
    let scratch = Scratch::new();
    let mut server = Server::launch(&mut scratch.command(BINARY));
    server.write(r#"{"jsonrpc":"2.0","id":7,"result":{}}"#);
    server.initialize();
    server.write(b"\xff not JSON");
    server.write("");
    for (line, code) in [
        (r#"{"id":9,"method":"tools/call","params":{"name":"exec"}}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"\ud800"}}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":1}}"#, -32602),
        ("\u{feff}{\"jsonrpc\":\"2.0\",\"id\":9,\"method\":\"nothing\"}\r", -32601),
    ] {
        server.write(line);
        assert_eq!(server.reply(9)["error"]["code"], code, "{line}");
    }
}

#[test]
fn a_second_call_with_a_running_id_does_not_run() {
    let scratch = Scratch::new();
    let (mut server, fifo) = (scratch.serve(""), scratch.fifo("hold"));
    let id = server.send_shell("cat hold");
    let running = fifo.reader();
    let params = json!({"name": "run_command", "arguments": {"command": "touch ran"}});
    server.write(
        json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string(),
    );
    assert_eq!(server.reply(id)["error"]["message"], "a request with this id is already running");
    drop(running);
    assert_eq!(server.reply(id)["result"]["structuredContent"]["exit_code"], 0);
    assert!(!scratch.join("ran").exists());
}

#[test]
fn an_id_that_is_used_again_after_a_cancellation_gets_its_own_result() {
    let scratch = Scratch::new();
    let (mut server, first, second) = (scratch.serve(""), scratch.fifo("a"), scratch.fifo("b"));
    let id = server.send_shell("trap '' TERM; echo first; cat a");
    let cancelled = first.reader();
    server.notify("notifications/cancelled", json!({"requestId": id}));
    let params = json!({"name": "run_command", "arguments": {"command": "cat b; echo second"}});
    server.write(
        json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string(),
    );
    let running = second.reader();
    assert!(cancelled.is_gone_within(crate::support::PATIENCE));
    // A whole call later, the first one's result has had its chance.
    server.shell("true");
    drop(running);
    assert_eq!(server.reply(id)["result"]["structuredContent"]["stdout"], "second\n");
}
