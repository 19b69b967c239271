//! `before` commands: what they see, what is logged, and the gate in front of tool calls.

use std::net::TcpListener;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, SockaddrIn};
use serde_json::json;

use crate::support::{AtOnce, Scratch, Server, assert_contains};

/// A loopback port that is ours, and refuses connections until it is opened.
pub struct ClosedPort(OwnedFd);

impl ClosedPort {
    pub fn new() -> Self {
        let fd =
            socket::socket(AddressFamily::Inet, SockType::Stream, SockFlag::SOCK_CLOEXEC, None);
        let fd = fd.unwrap();
        socket::bind(fd.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, 0)).unwrap();
        Self(fd)
    }

    pub fn address(&self) -> String {
        socket::getsockname::<SockaddrIn>(self.0.as_raw_fd()).unwrap().to_string()
    }

    pub fn open(&self) {
        socket::listen(&self.0, Backlog::MAXCONN).unwrap();
    }
}

fn gated(address: &str, timeout: &str) -> String {
    let healthcheck = json!({"tcp": address, "interval": "20ms", "timeout": timeout});
    json!({"before": [{"command": "true", "healthcheck": healthcheck}]}).to_string()
}

fn serve_verbosely(scratch: &Scratch, config: &str) -> Server {
    Server::start(scratch.configured(config).env("RUST_LOG", "shellproof_server=debug"))
}

#[test]
fn they_get_the_whole_environment_and_write_to_stderr() {
    let scratch = Scratch::new();
    let config = "before: [{command: 'echo out $SECRET $PWD; echo err $SECRET >&2'}]";
    let mut server = Server::start(scratch.configured(config).env("SECRET", "s3"));
    let mut lines = [server.logged(" s3"), server.logged(" s3")].map(|line| scratch.redact(&line));
    lines.sort();
    assert_eq!(lines, ["err s3", "out s3 [scratch]"]);
    assert_eq!(server.shell("echo \"[$SECRET]\""), "[]\n");
}

#[test]
fn failures_are_errors_and_retries_are_debug() {
    let scratch = Scratch::new();
    let config = "before: [{command: exit 3, restart: {max_attempts: 2, delay: 1ms}}]";
    let mut server = serve_verbosely(&scratch, config);
    server.logged("restart budget exhausted");
    let log = server.close().log;
    let without_times = log.lines().map(|line| line.split_once(' ').unwrap().1);
    insta::assert_snapshot!(without_times.collect::<Vec<_>>().join("\n"));

    let mut quiet = scratch.serve(config);
    quiet.logged("restart budget exhausted");
    assert!(!quiet.close().log.contains("DEBUG"));
}

#[test]
fn a_failed_spawn_is_an_error_and_restarts() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.join("root")).unwrap();
    let config = "connect: {working_dir: root}\n\
                  before: [{command: 'rmdir ../root; exit 1', restart: {max_attempts: 3, delay: 1ms}}]";
    let mut server = scratch.serve(config);
    assert_contains(&server.logged("attempt=2"), "ERROR before command could not start");
    assert_contains(&server.logged("attempt=3"), "ERROR before command could not start");
    assert_contains(&server.logged("restart budget exhausted"), "ERROR");
}

#[test]
fn a_bare_restart_key_restarts_after_the_default_delay() {
    for restart in ["restart:", "restart: {}", "restart: {max_attempts: , delay: }"] {
        let scratch = Scratch::new();
        let mut server =
            serve_verbosely(&scratch, &format!("before:\n- command: exit 1\n  {restart}"));
        assert_contains(&server.logged("restarting"), "delay=5s");
    }
}

#[test]
fn healthchecks_take_names_and_ipv6() {
    let ipv4 = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut addresses = vec![format!("localhost:{}", ipv4.local_addr().unwrap().port())];
    // Some containers have no IPv6.
    let ipv6 = TcpListener::bind("[::1]:0");
    addresses.extend(ipv6.iter().map(|listener| listener.local_addr().unwrap().to_string()));
    for address in addresses {
        let scratch = Scratch::new();
        assert_contains(&scratch.serve(gated(&address, "30s")).logged("healthcheck"), "passed");
    }
}

#[test]
fn only_calls_wait_at_the_gate_and_they_can_be_cancelled_there() {
    let (scratch, port) = (Scratch::new(), ClosedPort::new());
    let mut server = serve_verbosely(&scratch, &gated(&port.address(), "5m"));
    let (cancelled, patient) = (server.send_shell("touch cancelled"), server.send_shell("ls"));
    server.notify("notifications/cancelled", json!({"requestId": cancelled}));
    assert!(server.request("tools/list", json!({}))["result"]["tools"].is_array());
    assert_contains(&server.logged("healthcheck failed; retrying"), "DEBUG");
    port.open();
    assert_eq!(server.reply(patient)["result"]["structuredContent"]["exit_code"], 0);
    assert_eq!(server.close().unread, [""; 0]);
    assert!(!scratch.join("cancelled").exists());
}

#[test]
fn a_healthcheck_that_times_out_or_is_cancelled_is_an_error() {
    let (scratch, port) = (Scratch::new(), ClosedPort::new());
    let mut server = scratch.serve(gated(&port.address(), "50ms"));
    assert_contains(&server.logged("healthcheck"), "ERROR healthcheck timed out");
    let waiting = scratch.serve(gated(&port.address(), "5m"));
    assert_contains(&waiting.close().log, "ERROR healthcheck cancelled");
}

#[test]
fn a_crash_restarts_except_in_the_sources_form_and_the_model_is_told_once() {
    for (form, starts) in [("preset: agent", 3), ("", 3), ("sources: {a: {type: shell}}", 1)] {
        for signal in ["SEGV", "KILL", "TERM"] {
            let scratch = Scratch::new();
            let command = format!("ulimit -c 0; echo >>starts; kill -{signal} $$");
            let before =
                json!([{"command": command, "restart": {"max_attempts": 3, "delay": "1ms"}}]);
            let mut server = scratch.serve(format!("{form}\nbefore: {before}"));
            server.logged(if starts == 1 { "was killed" } else { "restart budget exhausted" });
            let text = server.text("run_command", json!({"command": "wc -l <starts"}));
            assert_contains(&text, &format!("{command:?} has ended with signal"));
            assert!(text.ends_with(&format!("\n{starts}\n")), "{text}");
            assert_eq!(server.text("run_command", json!({"command": "true"})), "exit code 0");
        }
    }
}

#[test]
fn a_service_that_was_started_in_the_background_is_not_killed_in_silence() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("before: [{command: sleep 60 &}]");
    assert_contains(&server.logged("background"), "WARN");
    assert_contains(&server.text("exec", json!({"cmd": "true"})), "run it in the foreground");
}

#[test]
fn a_port_that_a_stranger_holds_makes_no_service_healthy() {
    [
        ("exit 1", json!({"max_attempts": 1}), "another process holds"),
        ("sleep 0.1; exit 1", json!({"max_attempts": 3, "delay": "1ms"}), "another process holds"),
        ("exit 1", json!({"delay": "1ms"}), "was not ready"),
        ("exec sleep 60", json!({}), "was open before it started"),
    ]
    .at_once(|(command, restart, expected)| {
        let (scratch, stranger) = (Scratch::new(), ClosedPort::new());
        stranger.open();
        let timeout = if expected == "was not ready" { "300ms" } else { "60s" };
        let healthcheck = json!({"tcp": stranger.address(), "timeout": timeout});
        let before = json!({"command": command, "restart": restart, "healthcheck": healthcheck});
        let mut server = scratch.serve(json!({"before": [before]}).to_string());
        assert_contains(&server.text("exec", json!({"cmd": "true"})), expected);
        assert!(!server.close().log.contains("passed"), "{command}");
    });
}

#[test]
fn a_port_that_opens_after_its_service_has_failed_is_a_strangers() {
    let (scratch, port) = (Scratch::new(), ClosedPort::new());
    let mut server = scratch.serve(gated(&port.address(), "5m").replace("true", "false"));
    server.logged("before command failed");
    port.open();
    assert_contains(&server.logged("healthcheck"), "ERROR healthcheck failed");
}
