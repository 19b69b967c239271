//! The tools, and the way of a call to its machine and back.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

/// What shellproof-server answers when it is asked directly.
fn ask_directly(method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let mut command = Command::new(&*SERVER);
    let mut server =
        command.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(server.stdin.as_mut().unwrap(), "{request}").unwrap();
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    server.wait().unwrap();
    serde_json::from_str::<Value>(&line).unwrap()["result"].take()
}

#[test]
fn server_id_picks_the_machine_in_both_eras() {
    let gateway =
        Gateway::with(["a", "b"].map(|x| configured(json!({"connect": {"env": {"X": x}}}))));
    for client in Era::BOTH.map(|era| gateway.client(era)) {
        assert_eq!(stdout(&client.exec(script(1, "echo $X"))), "a\n");
        assert_eq!(
            stdout(&client.tool("server.exec", script(2, "echo $X")).send().result()),
            "b\n"
        );
    }
}

#[test]
fn the_command_after_the_dashes_is_server_1() {
    let mut setup = Setup::new(json!({"servers": {"7": local()}}));
    setup.command.args(["--", &SERVER]);
    let gateway = setup.start();
    let client = gateway.client(Era::Stateless);
    assert_eq!(stdout(&client.exec(script(1, "echo hello"))), "hello\n");
    let servers = json!([
        {"server_id": 1, "name": "default", "connected": true},
        {"server_id": 7, "name": "local", "connected": false},
    ]);
    assert_eq!(client.list_servers(), servers);
}

#[test]
fn exec_is_listed_as_the_servers_own_plus_server_id() {
    let gateway = Gateway::with([local()]);
    let mut listed =
        gateway.client(Era::Stateless).request("tools/list", json!({})).send().result();
    assert_eq!(listed["tools"][1]["name"], "list_servers");
    assert_eq!(listed["tools"][1]["annotations"]["readOnlyHint"], true);

    let mut theirs = ask_directly("tools/list", json!({}))["tools"][0].take();
    theirs["inputSchema"]["properties"]["server_id"] = json!({"type": "integer"});
    theirs["inputSchema"]["required"] = json!(["server_id", "cmd"]);
    let mut ours = listed["tools"][0].take();
    for tool in [&mut ours, &mut theirs] {
        tool["description"].take();
        for field in tool["inputSchema"]["properties"].as_object_mut().unwrap().values_mut() {
            field["description"].take();
        }
    }
    assert_eq!(ours, theirs);
}

#[test]
fn results_pass_through_unchanged() {
    // With variables to withhold, a server's first failure would differ from its later ones.
    let gateway = Gateway::with([wrapped(r#"exec env -i "$0""#)]);
    let client = gateway.client(Era::Stateless);
    let control_bytes = "head -c 1048576 /dev/zero; head -c 1048576 /dev/zero >&2";
    let mut largest = 0;
    for mut arguments in [
        json!({"cmd": "sh", "args": ["-c", "cat; echo $X >&2; exit 3"], "stdin": "é", "env": {"X": "y"}}),
        json!({"cmd": "sh", "args": ["-c", control_bytes], "max_output_bytes": 1 << 20}),
        json!({"cmd": "sleep", "args": ["200"], "timeout_seconds": 1}),
        json!({"cmd": "no-such-program"}),
        json!({"cmd": "true", "timeout_seconds": 1e18}),
    ] {
        let mut direct =
            ask_directly("tools/call", json!({"name": "exec", "arguments": arguments}));
        arguments["server_id"] = 1.into();
        let mut routed = client.exec(arguments.clone());
        for result in [&mut direct, &mut routed] {
            result.pointer_mut("/structuredContent/duration_ms").map(Value::take);
        }
        assert!(routed == direct, "{arguments}: {:.500}", routed.to_string());
        largest = largest.max(routed.to_string().len());
    }
    assert!(largest > 8 << 20, "{largest}");
}

#[test]
fn stringified_and_empty_arguments_are_understood() {
    let gateway = Gateway::with([local()]);
    let result = gateway.client(Era::Sessions).exec(json!({
        "server_id": "1", "cmd": "echo", "args": "[\"a b\"]", "timeout_seconds": "", "cwd": null,
    }));
    assert_eq!(stdout(&result), "a b\n");
    assert_eq!(gateway.audit()[0]["argv"], json!(["echo", "a b"]));
}

#[test]
fn a_bad_argument_is_refused_by_name_without_connecting() {
    let gateway = Gateway::with([local()]);
    let client = gateway.client(Era::Stateless);
    for (arguments, expected) in [
        (json!({"cmd": "true"}), "server_id: required"),
        (json!({"server_id": 1.5, "cmd": "true"}), "server_id: expected a whole number"),
        (json!({"server_id": -1, "cmd": "true"}), "server_id: expected a whole number"),
        (json!({"server_id": "web", "cmd": "true"}), "server_id: expected a whole number"),
        (json!({"serverId": 1, "cmd": "true"}), "serverId; did you mean server_id?"),
        (json!({"server_id": 1}), "cmd: required"),
        (json!({"server_id": 1, "cmd": "echo", "args": [1]}), "args: expected an array"),
        (json!({"server_id": 1, "cmd": "true", "cwd": 1}), "cwd: expected a string"),
        (json!({"server_id": 1, "cmd": "true", "timeout_seconds": "1s"}), "timeout_seconds: "),
    ] {
        let result = client.exec(arguments);
        assert!(error_text(&result, "invalid_argument").contains(expected), "{result}");
    }
    let unknown_tool = client.tool("run_command", json!({})).send().response().message().unwrap();
    assert_eq!(unknown_tool["error"]["code"], -32602);
    assert_eq!(client.list_servers()[0]["connected"], false);
}

#[test]
fn calls_share_one_connection_made_on_first_use() {
    let gateway = Gateway::with([wrapped("echo started >>starts; exec \"$0\"")]);
    let client = gateway.client(Era::Sessions);
    client.request("tools/list", json!({})).send().result();
    assert_eq!(gateway.read("starts"), "");

    let send = |n| client.tool("exec", script(1, &format!("printf {n}"))).send();
    let calls: Vec<_> = (0..20).map(send).collect();
    for (n, call) in calls.into_iter().enumerate() {
        assert_eq!(stdout(&call.result()), n.to_string());
    }
    assert_eq!(gateway.read("starts"), "started\n");
}

#[test]
fn progress_arrives_under_the_callers_token() {
    let gateway = Gateway::with([local()]);
    for client in Era::BOTH.map(|era| gateway.client(era)) {
        nix::unistd::mkfifo(&gateway.path("go"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let arguments = script(1, "cat go; rm go");
        let call =
            json!({"name": "exec", "arguments": arguments, "_meta": {"progressToken": "mine"}});
        let mut response = client.request("tools/call", call).send().response();
        let progress = response.message().unwrap();
        assert_eq!(progress["method"], "notifications/progress");
        assert_eq!(progress["params"]["progressToken"], "mine");
        std::fs::write(gateway.path("go"), "done").unwrap();
        assert_eq!(stdout(&response.result()), "done");
    }
}

#[test]
fn arguments_that_hosts_add_are_ignored_and_line_separators_are_escaped() {
    let gateway = Gateway::with([local()]);
    for client in Era::BOTH.map(|era| gateway.client(era)) {
        let mut arguments = script(1, "printf 'a\u{2028}b'");
        arguments["toolCallId"] = "call_1".into();
        let body = client.tool("exec", arguments).send().response().text();
        assert!(body.contains(r"a\u2028b") && !body.contains('\u{2028}'), "{body}");
    }
}
