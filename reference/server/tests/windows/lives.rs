//! No process outlives its command, or the server.

use serde_json::json;

use crate::support::*;

tests![
    an_exit_ends_the_child_that_holds_the_pipes,
    a_timeout_ends_the_tree,
    a_cancellation_ends_the_tree,
    a_stop_ends_a_job,
    the_end_of_stdin_ends_every_tree,
    a_killed_server_leaves_nothing,
    a_service_is_restarted_and_gates_calls,
];

fn family(witness: &Witness) -> String {
    line(&format!("family {}", witness.address))
}

fn an_exit_ends_the_child_that_holds_the_pipes() {
    let (mut server, witness) = (Server::usual(), Witness::new());
    let call = json!({"command": family(&witness), "until": "\n"});
    let started = server.call("run_command", call);
    let [mut leader, mut child] = witness.family();
    if started["stdout"] != format!("started {}\n", child.pid) {
        std::mem::swap(&mut leader, &mut child);
    }
    leader.exit_with(7);
    let result = server.call("job", json!({"id": started["job"], "wait": "50s"}));
    assert!(result["exit_code"] == 7 && result["background_killed"] == 1, "{result}");
    child.ends();
}

fn a_timeout_ends_the_tree() {
    let (mut server, witness) = (Server::usual(), Witness::new());
    server.send("run_command", json!({"command": family(&witness), "timeout": "8s"}));
    let (tree, result) = (witness.family(), server.result());
    assert!(result["timed_out"] == true && result["exit_code"] == -1, "{result}");
    assert!(result["stdout"].as_str().unwrap().starts_with("started"), "{result}");
    tree.into_iter().for_each(Held::ends);
}

fn a_cancellation_ends_the_tree() {
    let (mut server, witness) = (Server::usual(), Witness::new());
    let call = with(acting(&["family", &witness.address]), "timeout_seconds", 300.into());
    let (id, tree) = (server.send("exec", call), witness.family());
    server.write(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    tree.into_iter().for_each(Held::ends);
}

/// With a timeout that no test waits for.
fn start_a_job(server: &mut Server, witness: &Witness) -> (serde_json::Value, [Held; 2]) {
    let call = json!({"command": family(witness), "wait": "0", "timeout": "5m"});
    (server.call("run_command", call)["job"].take(), witness.family())
}

fn a_stop_ends_a_job() {
    let (mut server, witness) = (Server::usual(), Witness::new());
    let (id, tree) = start_a_job(&mut server, &witness);
    assert_eq!(server.call("job", json!({"id": id, "stop": true}))["stopped"], true);
    tree.into_iter().for_each(Held::ends);
}

fn the_end_of_stdin_ends_every_tree() {
    let (mut server, witness) = (Server::usual(), Witness::new());
    let (_, tree) = start_a_job(&mut server, &witness);
    assert!(server.child.wait().unwrap().success());
    tree.into_iter().for_each(Held::ends);
}

fn a_killed_server_leaves_nothing() {
    let witness = Witness::new();
    let config = json!({"connect": {"shell": "cmd"}, "before": [{"command": family(&witness)}]});
    let mut server = Server::start(config, |_| ());
    let service = witness.family();
    let (_, job) = start_a_job(&mut server, &witness);
    server.child.kill().unwrap();
    service.into_iter().chain(job).for_each(Held::ends);
}

fn a_service_is_restarted_and_gates_calls() {
    let (runs, checked_runs, checks) = (Witness::new(), Witness::new(), Witness::new());
    let hold = |witness: &Witness| line(&format!("hold {}", witness.address));
    let healthcheck = json!({"command": hold(&checks), "interval": "50s", "timeout": "5m"});
    let restarted = json!({"command": hold(&runs), "restart": {"delay": "10ms"}});
    let checked = json!({"command": hold(&checked_runs), "healthcheck": healthcheck});
    let mut server = Server::start(json!({"before": [restarted, checked]}), |_| ());
    runs.next().exit_with(1);
    let _second_run = runs.next();
    let mut check = checks.next();
    let listed = server.call("job", json!({}));
    assert!(
        listed["jobs"][0]["starts"] == 2 && listed["jobs"][1]["state"] == "starting",
        "{listed}"
    );
    server.send("exec", acting(&["exit", "5"]));
    check.exit_with(0);
    assert_eq!(server.result()["exit_code"], 5);
}
