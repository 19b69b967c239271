//! Arrays of messages, which only protocol 2025-03-26 has.

use serde_json::{Value, json};

use crate::support::{BINARY, PATIENCE, Scratch, Server, assert_contains};

fn serve(scratch: &Scratch) -> Server {
    let mut server = Server::launch(&mut scratch.command(BINARY));
    server.initialize_as("2025-03-26");
    server
}

fn ping(id: u64) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "ping"})
}

fn call(id: u64, arguments: Value) -> Value {
    let params = json!({"name": "run_command", "arguments": arguments});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

fn shell(id: u64, command: &str) -> Value {
    call(id, json!({"command": command}))
}

/// Each reply's id and error code, in order of id.
#[track_caller]
fn brief(array: Value) -> Vec<String> {
    let brief = |reply: &Value| format!("{} {}", reply["id"], reply["error"]["code"]);
    let mut replies: Vec<String> = array.as_array().expect("an array").iter().map(brief).collect();
    replies.sort();
    replies
}

#[test]
fn a_batch_gets_one_array_and_holds_up_no_other_request() {
    let scratch = Scratch::new();
    let (mut server, fifo) = (serve(&scratch), scratch.fifo("hold"));
    let note = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let initialize = json!({"jsonrpc": "2.0", "id": 14, "method": "initialize"});
    let invalid = json!({"id": 13, "method": "ping"});
    let twin = shell(11, "touch ran");
    server.write(
        json!([shell(11, "cat hold"), note, ping(12), twin, invalid, initialize]).to_string(),
    );
    let running = fifo.reader();
    for unanswered in [json!([note]), json!([]), json!([1])] {
        server.write(unanswered.to_string());
    }
    server.write(json!([ping(15)]).to_string());
    assert_eq!(brief(server.next()), ["15 null"]);
    assert_eq!(server.shell("echo alone"), "alone\n");
    drop(running);
    assert_eq!(brief(server.next()), ["11 -32600", "11 null", "12 null", "13 -32600", "14 -32600"]);
    assert!(!scratch.join("ran").exists());
}

#[test]
fn a_cancelled_request_is_left_out_of_the_array() {
    let scratch = Scratch::new();
    let (mut server, fifo) = (serve(&scratch), scratch.fifo("hold"));
    server.write(json!([ping(11), shell(12, "cat hold")]).to_string());
    let running = fifo.reader();
    server.notify("notifications/cancelled", json!({"requestId": 12}));
    assert_eq!(brief(server.next()), ["11 null"]);
    assert!(running.is_gone_within(PATIENCE));
    assert_eq!(server.close().unread, [""; 0]);
}

#[test]
fn replies_that_are_too_large_together_come_as_several_arrays() {
    let scratch = Scratch::new();
    let mut server = serve(&scratch);
    let flood = json!({"command": "head -c 1048576 /dev/zero", "max_output_bytes": 1 << 20});
    server.write(json!([call(11, flood.clone()), call(12, flood)]).to_string());
    let lines = [server.next_line(), server.next_line()];
    assert!(lines.iter().all(|line| line.len() < 10 << 20));
    let mut replies = lines.map(|line| brief(serde_json::from_str(&line).unwrap())).concat();
    replies.sort();
    assert_eq!(replies, ["11 null", "12 null"]);
}

#[test]
fn each_request_of_a_batch_past_a_limit_is_refused() {
    let scratch = Scratch::new();
    let mut server = serve(&scratch);
    for (count, errors) in [(512, 0), (513, 513)] {
        server.write((0..count).map(ping).collect::<Value>().to_string());
        let line = server.next_line();
        assert_eq!(line.matches("\"id\"").count(), count as usize);
        assert_eq!(line.matches("1 to 512 messages").count(), errors);
    }
    server.write(json!([shell(1, &"x".repeat(16 << 20)), ping(2)]).to_string());
    assert_eq!(brief(server.next()), ["1 -32600", "2 -32600"]);
}

#[test]
fn other_revisions_refuse_each_request_of_a_batch() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    server.write(json!([shell(11, "touch ran"), ping(12)]).to_string());
    for id in [11, 12] {
        assert_contains(&server.reply(id)["error"].to_string(), "only protocol 2025-03-26");
    }
    server.shell("test ! -e ran");
}
