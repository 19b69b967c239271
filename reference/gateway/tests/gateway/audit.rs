//! The audit log.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::*;

fn mode(gateway: &Gateway) -> u32 {
    fs::metadata(gateway.path("audit.jsonl")).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_command_is_logged_before_it_runs_and_after_without_its_data() {
    let gateway = Gateway::with([local()]);
    let command = "cat audit.jsonl; cat; echo $KEY; exit 3";
    let arguments = json!({
        "server_id": 1, "cmd": "sh", "args": ["-c", command], "cwd": ".",
        "env": {"KEY": "private value"}, "stdin": "private input",
    });
    let call = gateway.client(Era::Stateless).tool("exec", arguments).send();
    let peer = call.0.get_ref().local_addr().unwrap();
    let result = call.result();
    let output = result["structuredContent"]["stdout"].as_str().unwrap();
    let (seen_by_the_command, rest) = output.split_once('\n').unwrap();
    assert_eq!(rest, "private inputprivate value\n");

    let [start, end] = gateway.audit().try_into().unwrap();
    assert_eq!(serde_json::from_str::<Value>(seen_by_the_command).unwrap(), start);
    let time = start["time"].as_str().unwrap();
    assert_eq!(time.replace(char::is_numeric, "0"), "0000-00-00T00:00:00.000000Z");
    let expected = json!({
        "event": "start", "time": time, "call": end["call"], "token": "SHELLPROOF_TOKEN",
        "server_id": 1, "argv": ["sh", "-c", command], "cwd": ".", "peer": peer,
    });
    assert_eq!(start, expected);
    let expected = json!({
        "event": "end", "time": end["time"], "call": start["call"], "token": "SHELLPROOF_TOKEN",
        "server_id": 1, "outcome": "finished", "exit_code": 3, "timed_out": false,
        "duration_ms": end["duration_ms"], "stdout_bytes": output.len(), "stderr_bytes": 0,
        "peer": peer,
    });
    assert_eq!(end, expected);
    assert_eq!(mode(&gateway), 0o600);
}

#[test]
fn refusals_are_logged() {
    let gateway = Gateway::with([local(), wrapped("exit 1")]);
    let client = gateway.client(Era::Stateless);
    client.exec(json!({"cmd": "a"}));
    client.exec(json!({"server_id": 9, "cmd": "b"}));
    client.exec(json!({"server_id": 2, "cmd": "c"}));
    client.exec(json!({"server_id": 1, "cmd": "d", "cwd": "missing"}));
    client.exec(json!({"server_id": 1, "cmd": "no-such-program"}));
    client.initialize().without("authorization").status();
    client.initialize().header("origin", "https://example.com").status();

    let brief = |line: &Value| {
        json!([line["event"], line["argv"][0], line.get("outcome").unwrap_or(&line["status"])])
    };
    let expected = json!([
        ["refused", "a", "invalid_argument"],
        ["refused", "b", "unknown_server"],
        ["refused", "c", "offline"],
        ["start", "d", null],
        ["end", null, "server_refused"],
        ["start", "no-such-program", null],
        ["end", null, "failed_to_start"],
        ["http_refused", null, 401],
        ["http_refused", null, 403],
    ]);
    assert_eq!(gateway.audit().iter().map(brief).collect::<Value>(), expected);
}

#[test]
fn every_line_has_the_address_that_the_nearest_proxy_gave() {
    let gateway = Gateway::with([local()]);
    let mut client = gateway.client(Era::Sessions);
    client.blank = client.blank.header("x-forwarded-for", "forged, 192.0.2.7");
    client.exec(script(1, "true"));
    client.exec(script(9, "true"));
    client.initialize().without("authorization").status();
    let addresses: Value = gateway.audit().iter().map(|it| it["forwarded_for"].clone()).collect();
    assert_eq!(addresses, json!(vec!["192.0.2.7"; 4]));
}

#[test]
fn strangers_cannot_fill_the_log() {
    let gateway = Gateway::with([local()]);
    let stranger = gateway.client(Era::Stateless).initialize().without("authorization");
    (0..100).for_each(|_| assert_eq!(stranger.status(), 401));
    assert_eq!(gateway.audit().len(), 60);
}

#[test]
fn a_command_that_cannot_be_logged_does_not_run() {
    let gateway = Gateway::with([local()]);
    let (client, log) = (gateway.client(Era::Stateless), gateway.path("audit.jsonl"));
    fs::remove_file(&log).and_then(|()| fs::create_dir(&log)).unwrap();
    error_text(&client.exec(script(1, "echo first >>runs")), "audit_failed");

    fs::remove_dir(&log).unwrap();
    assert_eq!(stdout(&client.exec(script(1, "echo second >>runs; cat runs"))), "second\n");
    assert_eq!((gateway.audit().len(), mode(&gateway)), (2, 0o600));
}

#[test]
fn an_old_log_is_kept_and_made_private_and_its_torn_line_is_ended() {
    let setup = Setup::new(json!({"servers": {"1": local()}, "audit_log": "audit.jsonl"}));
    let gateway = setup.file("audit.jsonl", "{\"torn").start();
    gateway.client(Era::Stateless).exec(script(1, "true"));
    let text = gateway.read("audit.jsonl");
    assert!(text.starts_with("{\"torn\n{") && text.lines().count() == 3, "{text}");
    assert_eq!(mode(&gateway), 0o600);
}
