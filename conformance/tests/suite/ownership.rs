//! The harness sends only ids of its own, and tries no tool that may destroy something.

use serde_json::{Value, json};

use crate::support::*;

/// Infers an adapter, and gives every tool call that this took.
fn calls_made(server: &str, also_listed: &[Value]) -> (Ran, Vec<Value>) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut command = shellproof();
    command.args(["init", "--", "sh", "-c", r#"tee -a "$0" | "$@""#]).arg(log.path());
    command.arg(flawed_server()).args(server.split(' '));
    for tool in also_listed {
        command.args(["--also-lists", &tool.to_string()]);
    }
    let ran = finish(&mut command);
    let log = std::fs::read_to_string(log.path()).unwrap();
    let messages = log.lines().filter_map(|line| line.parse::<Value>().ok());
    let calls = messages.filter(|it| it["method"] == "tools/call").map(|it| it["params"].clone());
    (ran, calls.collect())
}

fn tool(name: &str, description: &str, id: &str) -> Value {
    let schema =
        json!({"type": "object", "properties": {id: {"type": "string"}}, "required": [id]});
    json!({"name": name, "description": description, "inputSchema": schema})
}

#[track_caller]
fn none_is_called(server: &str, tools: &[Value]) {
    let (ran, calls) = calls_made(server, tools);
    let is_one = |call: &&Value| tools.iter().any(|tool| tool["name"] == call["name"]);
    assert_eq!(calls.iter().find(is_one), None);
    ran.exits(0).says("read `read_job`").says("stop `stop_job`");
}

#[test]
fn an_id_that_every_reply_has_is_never_sent() {
    let (ran, calls) = calls_made("--style job --way names-the-workspace", &[]);
    ran.exits(0).says("handle: in json:/job_id");
    assert_eq!(calls.iter().find(|call| call.to_string().contains("ws-7f3a91c2")), None);
}

#[test]
fn a_jobs_number_is_not_sent_where_it_could_name_something_else() {
    let of_sessions = ["session_output", "stop_session"].map(|it| tool(it, "", "session_id"));
    none_is_called("--style job --way numbers-jobs", &of_sessions);
}

#[test]
fn a_tool_that_may_destroy_is_not_tried_as_a_reader() {
    let mut marked = tool("job_output", "", "job_id");
    marked["annotations"] = json!({"destructiveHint": true});
    let tools = [
        marked,
        tool("get_output", "Delete a job, and give its last output.", "job_id"),
        tool("output", "Permanently removes the output.", "job_id"),
    ];
    none_is_called("--style job", &tools);

    // Where no tool shows the output, every reader is tried.
    let tools = [tool("send_signal", "", "job_id"), tool("job", "Use it to kill a job.", "job_id")];
    let (_, calls) = calls_made("--style job --flaw never-files-jobs", &tools);
    assert!(calls.iter().any(|call| call["name"] == "wait_job"));
    assert_eq!(calls.iter().find(|it| it["name"] == "send_signal" || it["name"] == "job"), None);
}

#[test]
fn a_session_that_was_there_before_is_neither_used_nor_closed() {
    let close = tool("close_session", "", "session");
    let (ran, calls) = calls_made("--style set-up --way opens-the-users-session", &[close]);
    ran.exits(2).says("only an id that is new");
    assert!(calls.iter().any(|call| call["name"] == "open_session"));
    assert_eq!(calls.iter().find(|call| call["arguments"]["session"] == "s-0"), None);
}
