//! Commands that outlive their call, and the `job` tool.

use std::io::Write;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{PATIENCE, Scratch, Server, assert_contains, eventually};

fn finish(server: &mut Server, id: &Value) -> Value {
    let result = server.run("job", json!({"id": id, "wait": "60s"}));
    assert_eq!(result["running"], false, "{result}");
    result
}

/// Waits for the end without reading any output.
fn await_end(server: &mut Server, id: &Value) {
    let has_ended = |job: &Value| job["id"] == *id && job["running"] == false;
    assert!(eventually(|| {
        server.run("job", json!({}))["jobs"].as_array().unwrap().iter().any(has_ended)
    }));
}

#[test]
fn a_command_that_ends_within_its_wait_is_no_job() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let result = server.run("run_command", json!({"command": "echo no; exit 3", "until": "ready"}));
    assert_eq!((&result["exit_code"], &result["running"]), (&json!(3), &json!(false)));
    assert_eq!((result.get("job"), &result["stdout"]), (None, &json!("no\n")));
    assert_eq!(result["note"], r#"it has not written "ready""#);
    assert_eq!(server.run("job", json!({}))["jobs"], json!([]));
}

#[test]
fn each_read_gives_what_is_new_and_the_last_the_status() {
    let scratch = Scratch::new();
    let (mut server, fifo) = (scratch.serve(""), scratch.fifo("hold"));
    let command = "echo one; cat hold; echo two >&2; exit 7";
    let first = server.run("run_command", json!({"command": command, "until": "one\n"}));
    assert_eq!((&first["stdout"], &first["exit_code"]), (&json!("one\n"), &json!(-1)));
    let id = &first["job"];
    let text = server.text("job", json!({"id": id}));
    for part in ["running as job", "its timeout will kill it in", "no new output"] {
        assert_contains(&text, part);
    }
    drop(fifo.reader());
    let last = finish(&mut server, id);
    assert_eq!([&last["stdout"], &last["stderr"]], ["", "two\n"]);
    assert_eq!((&last["exit_code"], &last["stopped"]), (&json!(7), &json!(false)));
    assert_eq!(finish(&mut server, id)["exit_code"], 7);
    let listed = &server.run("job", json!({}))["jobs"][0];
    assert_eq!((&listed["command"], &listed["exit_code"]), (&json!(command), &json!(7)));
}

#[test]
fn until_finds_its_text_in_pieces_and_in_the_part_that_is_cut() {
    let scratch = Scratch::new();
    let (mut server, fifo) = (scratch.serve(""), scratch.fifo("hold"));
    let command = "seq 99999; echo needle; seq 99999; printf rea >&2; cat hold >&2";
    let arguments = json!({"command": command, "until": "needle", "max_output_bytes": 300});
    let first = server.run("run_command", arguments);
    assert!(!first["note"].as_str().unwrap().contains("not written"), "{first}");
    let id = &first["job"];
    let mut rest = fifo.hold();
    server.run("job", json!({"id": id, "until": "rea"}));
    rest.write_all(b"dy").unwrap();
    let found = server.run("job", json!({"id": id, "until": "ready"}));
    assert!(!found["note"].as_str().unwrap().contains("not written"), "{found}");
    assert_eq!(found["stderr"], "dy");
}

#[test]
fn input_arrives_in_order_and_only_with_keep_stdin() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let first =
        server.run("run_command", json!({"command": "cat", "stdin": "a", "keep_stdin": true}));
    let id = &first["job"];
    let second = server.run("job", json!({"id": id, "input": "bé"}));
    let last = server.run("job", json!({"id": id, "input": "c", "eof": true, "wait": "60s"}));
    let joined = [&first, &second, &last].map(|read| read["stdout"].as_str().unwrap()).concat();
    assert_eq!((joined.as_str(), &last["exit_code"]), ("abéc", &json!(0)));
    assert_contains(&server.refusal("job", json!({"id": id, "input": "d"})), "has ended");

    let closed = server.run("run_command", json!({"command": "cat", "wait": "60s"}));
    assert_eq!(closed["exit_code"], 0);
    let deaf = server.start_job("sleep 60");
    assert_contains(&server.refusal("job", json!({"id": deaf, "input": "x"})), "keep_stdin");
}

#[test]
fn a_job_that_does_not_read_blocks_nothing_and_its_queue_has_a_limit() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let id = &server.run("run_command", json!({"command": "sleep 60", "keep_stdin": true}))["job"];
    let input = json!({"id": id, "input": "x".repeat(5 << 20)});
    server.run("job", input.clone());
    assert_contains(&server.refusal("job", input), "at most 8388608 may wait");
    assert_eq!(server.shell("echo alive"), "alive\n");
}

#[test]
fn stop_replies_once_the_tree_is_gone_and_spares_other_jobs() {
    let scratch = Scratch::new();
    let (mut server, fifos) = (scratch.serve(""), [scratch.fifo("a"), scratch.fifo("b")]);
    let id = server.start_job("trap '' TERM; timeout 60 cat a & wait");
    server.start_job("cat b");
    let [stopped, other] = fifos.each_ref().map(|fifo| fifo.reader());
    for _ in 0..2 {
        let result = server.run("job", json!({"id": id, "stop": true}));
        assert_eq!(
            [&result["stopped"], &result["running"], &result["timed_out"]],
            [true, false, false]
        );
        assert!(stopped.is_gone_within(Duration::ZERO) && !other.is_gone_within(Duration::ZERO));
    }
}

#[test]
fn the_timeout_holds_with_nobody_waiting() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let arguments = json!({"command": "sleep 60", "wait": "0s", "timeout": "200ms"});
    let id = &server.run("run_command", arguments)["job"];
    await_end(&mut server, id);
    assert_eq!(finish(&mut server, id)["timed_out"], true);
}

#[test]
fn cancelling_run_command_kills_and_cancelling_job_loses_nothing() {
    let scratch = Scratch::new();
    let (mut server, fifos) = (scratch.serve(""), [scratch.fifo("a"), scratch.fifo("b")]);
    let arguments = json!({"command": "cat a", "wait": "60s"});
    let call = server.send("tools/call", json!({"name": "run_command", "arguments": arguments}));
    let running = fifos[0].reader();
    server.notify("notifications/cancelled", json!({"requestId": call}));
    assert!(running.is_gone_within(PATIENCE));
    drop(running);

    let id = server.start_job("cat a; echo kept; cat b");
    let arguments = json!({"id": id, "wait": "60s"});
    let call = server.send("tools/call", json!({"name": "job", "arguments": arguments}));
    drop(fifos[0].reader());
    let running = fifos[1].reader();
    server.notify("notifications/cancelled", json!({"requestId": call}));
    server.request("ping", json!({}));
    assert!(!running.is_gone_within(Duration::ZERO));
    drop(running);
    assert_eq!(finish(&mut server, &id)["stdout"], "kept\n");
}

#[test]
fn jobs_end_with_the_server_however_it_ends() {
    for signal in [None, Some(Signal::SIGTERM), Some(Signal::SIGKILL)] {
        let scratch = Scratch::new();
        let (mut server, fifo) = (scratch.serve(""), scratch.fifo("hold"));
        server.start_job("timeout 60 cat hold");
        let running = fifo.reader();
        match signal {
            Some(signal) => server.signal(signal),
            None => drop(server.take_stdin()),
        }
        assert!(running.is_gone_within(PATIENCE), "{signal:?}");
    }
}

#[test]
fn jobs_count_as_calls_in_flight_and_a_full_server_can_still_stop_one() {
    let scratch = Scratch::new();
    let (mut server, fifo) = (scratch.serve(""), scratch.fifo("hold"));
    let first = server.start_job("exec sleep 600");
    (1..511).for_each(|_| drop(server.start_job("exec sleep 600")));
    server.start_job("exec cat hold");
    let last = fifo.reader();
    assert_contains(&server.refusal("exec", json!({"cmd": "true"})), "the limit is 512");
    assert_eq!(server.run("job", json!({"id": first, "stop": true}))["stopped"], true);
    assert_eq!(server.shell("echo room"), "room\n");
    server.signal(Signal::SIGKILL);
    assert!(last.is_gone_within(PATIENCE));
}

#[test]
fn the_last_64_finished_jobs_stay_and_no_other_server_knows_an_id() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let mut stopped_job = || {
        let id = server.start_job("exec sleep 60");
        server.run("job", json!({"id": id, "stop": true}));
        id
    };
    let ids: Vec<Value> = (0..65).map(|_| stopped_job()).collect();
    assert_contains(&server.refusal("job", json!({"id": ids[0]})), "unknown job");
    assert_eq!(server.run("job", json!({"id": ids[1]}))["stopped"], true);

    let mut later = scratch.serve("");
    assert_ne!(later.start_job("exec sleep 60"), ids[0]);
    assert_contains(&later.refusal("job", json!({"id": ids[0], "stop": true})), "unknown job");
    assert_contains(&later.refusal("job", json!({"stop": true})), "id: required");
}

#[test]
fn memory_stays_under_16_mib_while_nobody_reads_1_gib() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let id = server.start_job("head -c 1G /dev/zero");
    await_end(&mut server, &id);
    assert_eq!(finish(&mut server, &id)["truncated"], true);
    assert!(server.peak_mib() < 16, "{} MiB", server.peak_mib());
}

#[test]
fn without_the_job_tool_its_arguments_are_not_offered() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("{preset: agent, tools: [run_command]}");
    let tools = server.request("tools/list", json!({}));
    for (field, value) in
        [("wait", json!("1s")), ("until", json!("x")), ("keep_stdin", json!(true))]
    {
        assert_eq!(tools["result"]["tools"][0]["inputSchema"]["properties"].get(field), None);
        let refusal = server.refusal("run_command", json!({"command": "true", field: value}));
        assert_contains(&refusal, &format!("unknown argument {field}"));
    }
    assert_eq!(server.run("run_command", json!({"command": "true"})).get("running"), None);
}
