//! Machines that are away, wrong, switched off, silent or cut off.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::*;

#[test]
fn a_machine_that_cannot_be_reached_is_offline_with_the_reason() {
    let mut mute = wrapped("cat >/dev/null");
    mute["connect_timeout_seconds"] = 1.into();
    let missing = json!({"name": "typo", "command": "no-such-program --flag"});
    let gateway = Gateway::with([missing, wrapped("echo Connection refused >&2; exit 255"), mute]);
    let client = gateway.client(Era::Stateless);
    for (id, reason) in [
        (1, "server 1 (typo) is offline: cannot start no-such-program"),
        (2, "exit status: 255; it said: Connection refused"),
        (3, "did not connect within 1s"),
    ] {
        let result = client.exec(script(id, "true"));
        let text = error_text(&result, "offline");
        assert!(text.contains(reason) && text.ends_with("The command was not run."), "{text}");
    }
}

#[test]
fn an_offline_machine_is_tried_again_by_the_next_call() {
    let gateway = Gateway::with([wrapped("test -e up && exec \"$0\"")]);
    let client = gateway.client(Era::Stateless);
    error_text(&client.exec(script(1, "echo first >>runs")), "offline");
    std::fs::write(gateway.path("up"), "").unwrap();
    assert_eq!(stdout(&client.exec(script(1, "echo second >>runs; cat runs"))), "second\n");
}

#[test]
fn another_kind_of_program_is_incompatible() {
    let gateway = Gateway::with([
        configured(json!({"tools": ["run_command"]})),
        wrapped("read request; echo usage: something else"),
        wrapped("yes this is not JSON"),
    ]);
    let client = gateway.client(Era::Stateless);
    for id in 1..=3 {
        let result = client.exec(script(id, "true"));
        assert!(error_text(&result, "incompatible").contains("not a compatible server"));
    }
}

#[test]
fn a_login_banner_is_skipped() {
    let gateway = Gateway::with([wrapped("echo Welcome; exec \"$0\"")]);
    assert_eq!(stdout(&gateway.client(Era::Stateless).exec(script(1, "echo hi"))), "hi\n");
}

#[test]
fn disabled_execution_is_its_own_error() {
    let gateway = Gateway::with([configured(json!({"disable_command_execute": true}))]);
    let result = gateway.client(Era::Stateless).exec(script(1, "true"));
    assert!(error_text(&result, "execution_disabled").contains("disable_command_execute"));
}

#[test]
fn a_server_that_dies_leaves_the_fate_unknown_and_nothing_is_resent() {
    for era in Era::BOTH {
        let (gateway, witness) = (Gateway::with([local()]), Witness::new());
        let client = gateway.client(era);
        let command = format!("echo ran >>runs; {}", witness.tree());
        let call = client.tool("exec", script(1, &command)).send();
        let server = witness.started();
        // After a round trip, the server has told its guardian about the first command.
        stdout(&client.exec(script(1, "true")));
        signal(server, Signal::SIGKILL);
        assert!(error_text(&call.result(), "fate_unknown").contains("fate is unknown"));
        witness.assert_gone();
        assert_eq!(stdout(&client.exec(script(1, "cat runs"))), "ran\n");
        assert_eq!(gateway.audit()[3]["outcome"], "fate_unknown");
    }
}

#[test]
fn a_dead_wrapper_is_noticed_though_its_child_holds_the_pipes() {
    let gateway = Gateway::with([wrapped("echo $$ >wrapper; \"$0\"; exit")]);
    let witness = Witness::new();
    let call = gateway.client(Era::Stateless).tool("exec", script(1, &witness.tree())).send();
    witness.started();
    signal(gateway.read("wrapper").trim().parse().unwrap(), Signal::SIGKILL);
    error_text(&call.result(), "fate_unknown");
    witness.assert_gone();
}

#[test]
fn a_link_that_drops_while_idle_is_made_again() {
    let gateway = Gateway::with([local()]);
    let client = gateway.client(Era::Stateless);
    let server_pid = || stdout(&client.exec(script(1, "printf $PPID"))).parse::<i32>().unwrap();
    let first = server_pid();
    signal(first, Signal::SIGKILL);
    gateway.await_log("server 1 (local) is disconnected");
    assert_ne!(server_pid(), first);
}

#[test]
fn a_silent_server_gives_no_answer_and_is_replaced() {
    let mut server = local();
    server["default_timeout_seconds"] = 2.into();
    let gateway = Gateway::with([server]);
    let client = gateway.client(Era::Stateless);
    signal(stdout(&client.exec(script(1, "printf $PPID"))).parse().unwrap(), Signal::SIGSTOP);

    let calls = [json!(1), json!(null)].map(|timeout| {
        client
            .tool("exec", json!({"server_id": 1, "cmd": "true", "timeout_seconds": timeout}))
            .send()
    });
    for (call, least) in calls.into_iter().zip([6, 7]) {
        let result = call.result();
        let text = error_text(&result, "no_answer");
        let waited = text.split_once("in time (").unwrap().1.split(' ').next().unwrap();
        assert!(
            waited.parse::<u64>().unwrap() >= least && text.contains("fate is unknown"),
            "{text}"
        );
    }
    gateway.await_log("is disconnected");
    assert_eq!(stdout(&client.exec(script(1, "echo back"))), "back\n");
}

#[test]
fn calls_cancelled_while_a_server_hangs_never_run_unless_logged_as_unknown() {
    let mut gateway = Gateway::with([local()]);
    let client = gateway.client(Era::Sessions);
    let server = stdout(&client.exec(script(1, "printf $PPID"))).parse().unwrap();
    signal(server, Signal::SIGSTOP);
    for number in 0..20 {
        let _taken =
            client.tool("exec", script(1, &format!("touch ran-{number}"))).send().response();
        // Its `start` line is queued before this call's line, so it has been written too.
        client.exec(script(9, "true"));
        client.notify("notifications/cancelled", json!({"requestId": client.last_id.get() - 1}));
    }
    gateway.await_log("server 1 (local) did not confirm a cancellation");
    signal(server, Signal::SIGCONT);
    stdout(&client.exec(script(1, "true")));
    gateway.stop(Signal::SIGTERM);
    let audit = gateway.audit();
    let count = |outcome| audit.iter().filter(|line| line["outcome"] == outcome).count();
    assert_eq!([count("fate_unknown"), count("cancelled")], [1, 19]);
    assert!((1..20).all(|number| !gateway.path(&format!("ran-{number}")).exists()));
}

#[test]
fn a_servers_longer_default_timeout_is_waited_for() {
    let mut server = configured(json!({"connect": {"timeout": "8s"}}));
    server["default_timeout_seconds"] = 1.into();
    let gateway = Gateway::with([server]);
    let call = json!({"server_id": 1, "cmd": "sleep", "args": ["200"]});
    let result = gateway.client(Era::Stateless).exec(call);
    assert_eq!(result["structuredContent"]["timed_out"], true, "{result}");
}

#[test]
fn a_machine_that_hangs_delays_no_other() {
    let witness = Witness::new();
    let mut hanging = wrapped(&witness.then("cat >/dev/null"));
    hanging["connect_timeout_seconds"] = 200.into();
    let gateway = Gateway::with([hanging, local()]);
    let client = gateway.client(Era::Sessions);
    let _stuck = client.tool("exec", script(1, "true")).send();
    witness.started();
    assert_eq!(stdout(&client.exec(script(2, "echo fine"))), "fine\n");
}
