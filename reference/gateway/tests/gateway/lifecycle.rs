//! Cancelling a call, and ending the gateway.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::*;

#[test]
fn a_cancellation_kills_that_tree_alone() {
    let (gateway, witness, bystander) = (Gateway::with([local()]), Witness::new(), Witness::new());
    let (client, other) = (gateway.client(Era::Sessions), gateway.client(Era::Sessions));
    nix::unistd::mkfifo(&gateway.path("go"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let same_id = other.tool("exec", script(1, &bystander.then("cat go"))).send();
    let call = client.tool("exec", script(1, &witness.tree())).send();
    assert_eq!(witness.started(), bystander.started());

    client.notify("notifications/cancelled", json!({"requestId": client.last_id.get()}));
    witness.assert_gone();
    assert_eq!(call.response().message(), None);
    std::fs::write(gateway.path("go"), "alive").unwrap();
    assert_eq!(stdout(&same_id.result()), "alive");
}

#[test]
fn a_stateless_disconnect_kills_the_tree_before_or_after_the_headers() {
    let mut gateway = Gateway::with([local()]);
    for streaming in [false, true] {
        let witness = Witness::new();
        let mut params = json!({"name": "exec", "arguments": script(1, &witness.tree())});
        if streaming {
            params["_meta"] = json!({"progressToken": 1});
        }
        let call = gateway.client(Era::Stateless).request("tools/call", params).send();
        witness.started();
        if streaming {
            assert!(call.response().message().is_some())
        } else {
            drop(call)
        }
        witness.assert_gone();
    }
    gateway.stop(Signal::SIGTERM);
    assert_eq!(gateway.audit().iter().filter(|line| line["outcome"] == "cancelled").count(), 2);
}

#[test]
fn a_disconnect_within_a_session_cancels_nothing() {
    let (gateway, witness) = (Gateway::with([local()]), Witness::new());
    let client = gateway.client(Era::Sessions);
    nix::unistd::mkfifo(&gateway.path("go"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let call = client.tool("exec", script(1, &witness.then("cat go >heard"))).send();
    witness.started();
    drop(call.response());
    stdout(&client.exec(script(1, "echo still there >go")));
    witness.assert_gone();
    assert_eq!(gateway.read("heard"), "still there\n");
}

#[test]
fn deleting_a_session_kills_its_trees() {
    let (gateway, witness) = (Gateway::with([local()]), Witness::new());
    let client = gateway.client(Era::Sessions);
    let _call = client.tool("exec", script(1, &witness.tree())).send();
    witness.started();
    client.end_session();
    witness.assert_gone();
}

#[test]
fn a_signal_ends_the_gateway_its_servers_and_their_trees() {
    for (ending, era) in [Signal::SIGINT, Signal::SIGTERM].into_iter().zip(Era::BOTH) {
        let (mut gateway, witness) = (Gateway::with([local()]), Witness::new());
        let call = gateway.client(era).tool("exec", script(1, &witness.tree())).send();
        let server = Pid::from_raw(witness.started());
        assert!(gateway.stop(ending).0.success());
        assert!(kill(server, None).is_err(), "the server outlived the gateway");
        witness.assert_gone();
        assert!(error_text(&call.result(), "fate_unknown").contains("the gateway shut down"));
        assert_eq!(gateway.audit()[1]["outcome"], "fate_unknown");
    }
}

#[test]
fn shutdown_ends_a_child_that_ignores_eof_and_sigterm() {
    let witness = Witness::new();
    let mut gateway = Gateway::with([wrapped(&format!("trap '' TERM; {}", witness.tree()))]);
    let call = gateway.client(Era::Stateless).tool("exec", script(1, "true")).send();
    witness.started();
    assert!(gateway.stop(Signal::SIGTERM).0.success());
    witness.assert_gone();
    error_text(&call.result(), "shutting_down");
}

#[test]
fn a_killed_gateway_leaves_no_tree() {
    let (mut gateway, witness) = (Gateway::with([local()]), Witness::new());
    let _call = gateway.client(Era::Stateless).tool("exec", script(1, &witness.tree())).send();
    witness.started();
    gateway.stop(Signal::SIGKILL);
    witness.assert_gone();
}

#[test]
fn an_unread_stderr_wedges_nothing() {
    let noisy = wrapped("yes some noise on stderr | head -n 20000 >&2; exec \"$0\"");
    let (mut gateway, _unread) =
        Setup::new(json!({"servers": {"1": noisy}})).start_with_unread_stderr();
    assert_eq!(stdout(&gateway.client(Era::Stateless).exec(script(1, "echo hi"))), "hi\n");
    assert!(gateway.stop(Signal::SIGTERM).0.success());
}
