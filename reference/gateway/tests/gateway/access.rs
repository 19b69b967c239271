//! Tokens, Host and Origin.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::*;

const SCOPED: &str = "the-token-that-may-use-server-2";

fn with_a_scoped_token() -> Setup {
    let tokens = json!({"ci": {"file": "ci.token", "servers": [2]}});
    let servers = json!({"1": local(), "2": local()});
    Setup::new(json!({"servers": servers, "tokens": tokens, "audit_log": "audit.jsonl"}))
        .file("ci.token", &format!("\u{feff}{SCOPED}\r\n"))
}

#[test]
fn no_token_or_a_wrong_one_runs_nothing() {
    let gateway = Gateway::with([local()]);
    for client in Era::BOTH.map(|era| gateway.client(era)) {
        let call = client.tool("exec", script(1, "touch ran"));
        let response = call.clone().without("authorization").send().response();
        assert_eq!(response.status, 401);
        assert!(response.headers["www-authenticate"].starts_with("Bearer"));
        let (longer, shorter) = (format!("Bearer {TOKEN}x"), format!("Bearer {}", &TOKEN[..20]));
        for wrong in ["Bearer ", "Bearer wrong", TOKEN, &longer, &shorter] {
            assert_eq!(call.clone().header("authorization", wrong).status(), 401, "{wrong}");
        }
        assert_eq!(client.list_servers()[0]["connected"], false);
    }
    assert!(!gateway.path("ran").exists());
}

#[test]
fn a_named_token_sees_and_uses_only_its_servers() {
    let gateway = with_a_scoped_token().start();
    let client = Client::connect(&gateway.address, SCOPED, Era::Sessions);
    assert_eq!(
        client.list_servers(),
        json!([{"server_id": 2, "name": "local", "connected": false}])
    );
    assert_eq!(stdout(&client.exec(script(2, "echo mine"))), "mine\n");

    let [forbidden, unknown] = [1, 3].map(|id| client.exec(script(id, "touch ran")));
    assert_eq!(
        error_text(&forbidden, "unknown_server").replace('1', "3"),
        error_text(&unknown, "unknown_server")
    );
    assert!(!gateway.path("ran").exists());
    let audit = gateway.audit();
    assert_eq!([&audit[2]["token"], &audit[2]["outcome"]], ["ci", "forbidden_server"]);
    assert_eq!(audit[3]["outcome"], "unknown_server");
}

#[test]
fn a_session_belongs_to_its_token() {
    let gateway = with_a_scoped_token().start();
    let call = gateway.client(Era::Sessions).tool("exec", script(1, "touch ran"));
    assert_eq!(call.header("authorization", &format!("Bearer {SCOPED}")).status(), 404);
    assert!(!gateway.path("ran").exists());
}

#[test]
fn host_and_origin_are_checked() {
    let config = json!({
        "servers": {"1": local()},
        "allowed_hosts": ["mcp.example.com"],
        "allowed_origins": ["https://app.example.com"],
    });
    let gateway = Setup::new(config).start();
    for client in Era::BOTH.map(|era| gateway.client(era)) {
        for (name, value, status) in [
            ("host", "localhost:1", 200),
            ("host", "mcp.example.com", 200),
            ("host", "other.example.com", 403),
            ("origin", "http://localhost:6274", 200),
            ("origin", "https://app.example.com", 200),
            ("origin", "https://app.example.com:8443", 403),
            ("origin", "http://localhost.example.com", 403),
            ("origin", "null", 403),
        ] {
            let request = client.request("tools/list", json!({})).header(name, value);
            assert_eq!(request.status(), status, "{name}: {value}");
        }
    }
}

#[test]
fn a_token_reaches_no_child_and_no_log() {
    let tokens = json!({"ci": {"file": "ci.token", "servers": [1]}});
    let spy = wrapped("cat /proc/$PPID/environ >seen; env >>seen; tee -a seen | \"$0\"");
    let config = json!({"servers": {"1": spy}, "tokens": tokens, "audit_log": "audit.jsonl"});
    let mut setup = Setup::new(config).file("ci.token", SCOPED);
    setup.command.env("RUST_LOG", "trace").env("KEPT", "for ssh");
    let mut gateway = setup.start();
    for token in [TOKEN, SCOPED] {
        let client = Client::connect(&gateway.address, token, Era::Sessions);
        assert_eq!(stdout(&client.exec(script(1, "echo hello"))), "hello\n");
        let almost = format!("Bearer {token}x");
        assert_eq!(client.initialize().header("authorization", &almost).status(), 401);
    }
    let (_, log) = gateway.stop(Signal::SIGTERM);
    let seen = gateway.read("seen");
    assert!(seen.contains("KEPT=for ssh") && seen.contains("tools/call"));
    for text in [seen, log, gateway.read("audit.jsonl")] {
        assert!(!text.contains(TOKEN) && !text.contains(SCOPED));
    }
}

#[test]
fn a_copy_of_a_token_in_another_variable_is_not_passed_on() {
    let mut setup = Setup::new(json!({"servers": {"1": wrapped("env >seen; exec \"$0\"")}}));
    setup.command.env("HEADER", format!("Bearer {TOKEN}"));
    let gateway = setup.start();
    stdout(&gateway.client(Era::Stateless).exec(script(1, "true")));
    let seen = gateway.read("seen");
    assert!(seen.contains("PATH=") && !seen.contains(TOKEN) && !seen.contains("SHELLPROOF_TOKEN"));
}
