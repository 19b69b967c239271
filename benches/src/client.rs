//! A blocking MCP client on stdio. It panics on any surprise, so an error is never timed as a call.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

pub struct Client {
    server: Child,
    replies: BufReader<ChildStdout>,
    line: Vec<u8>,
    last_id: u64,
}

impl Client {
    /// Starts a server and completes the handshake.
    pub fn start(command: &mut Command) -> Self {
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut server =
            started.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let replies = BufReader::with_capacity(1 << 16, server.stdout.take().expect("piped"));
        let mut client = Self { server, replies, line: Vec::new(), last_id: 0 };
        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "shellproof-benches", "version": "0"},
        });
        client.request("initialize", &hello);
        client.write("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
        client
    }

    pub fn pid(&self) -> u32 {
        self.server.id()
    }

    /// Calls a tool, and returns the structured half of a result that is not an error.
    pub fn call(&mut self, tool: &str, arguments: &Value) -> Value {
        let mut result = self.request("tools/call", &json!({"name": tool, "arguments": arguments}));
        assert!(result["isError"] != true, "{tool} failed: {result}");
        result["structuredContent"].take()
    }

    pub fn request(&mut self, method: &str, params: &Value) -> Value {
        let line = self.encode(method, params);
        self.write(&line);
        self.read();
        self.result()
    }

    /// A request's line, with a fresh id. It and `result` stand apart from `write` and `read`, so
    /// that a caller can keep its own JSON work off the clock.
    pub fn encode(&mut self, method: &str, params: &Value) -> String {
        self.last_id += 1;
        let id = self.last_id;
        format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"{method}\",\"params\":{params}}}\n")
    }

    pub fn write(&mut self, line: &str) {
        let requests = self.server.stdin.as_mut().expect("piped");
        requests.write_all(line.as_bytes()).expect("the server reads its stdin");
    }

    /// Waits for the next line.
    pub fn read(&mut self) {
        self.line.clear();
        let length = self.replies.read_until(b'\n', &mut self.line).expect("a readable stdout");
        assert!(length > 0, "the server closed its stdout");
    }

    /// The result in the line that was read last.
    pub fn result(&self) -> Value {
        let mut reply: Value = serde_json::from_slice(&self.line).expect("a line of JSON");
        assert!(reply["result"].is_object(), "not a result: {reply}");
        reply["result"].take()
    }
}

impl Drop for Client {
    /// `wait` closes the server's stdin first, which ends it and its commands.
    fn drop(&mut self) {
        let _ = self.server.wait();
    }
}
