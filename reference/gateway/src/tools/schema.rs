//! What hosts and models are told about each tool.
//!
//! `exec` is shellproof-server's, plus `server_id`; a test holds the two together. It is written
//! out here because listing tools must not wait for any machine.

use rmcp::model::{Tool, ToolAnnotations, object};
use serde_json::{Value, json};

pub fn exec() -> Tool {
    let description = "Run a program with arguments, without a shell, on the machine that \
        server_id picks. When it exits or times out, everything it started is killed, `&` and \
        nohup jobs too. To keep a process running, use cmd `setsid` with args [\"-f\", PROGRAM, \
        ...]. Long output keeps its head and tail.";
    let input = json!({
        "type": "object",
        "properties": {
            "server_id": field("integer", "The machine: an id from list_servers"),
            "cmd": field("string", "The program: a name on PATH, or a path"),
            "args": {
                "type": "array",
                "items": {"type": "string"},
                "description": "Its arguments, passed as they are",
            },
            "cwd": field(
                "string",
                "Where to start: the server's working directory (the default) or below it",
            ),
            "env": {
                "type": "object",
                "additionalProperties": {"type": "string"},
                "description": "Extra environment variables, for this call only",
            },
            "stdin": field("string", "Text for standard input"),
            "timeout_seconds": field("integer", "Each server has its own default and maximum"),
            "max_output_bytes":
                field("integer", "Per stream. Each server has its own default and maximum"),
        },
        "required": ["server_id", "cmd"],
        "additionalProperties": false,
    });
    let mut output = record(json!({
        "exit_code": field("integer", "-1 after a signal, a timeout or a failed start"),
        "stdout": {"type": "string"},
        "stderr": {"type": "string"},
        "stdout_bytes": field("integer", "Bytes written, before any cut"),
        "stderr_bytes": field("integer", "Bytes written, before any cut"),
        "duration_ms": {"type": "integer"},
        "timed_out": {"type": "boolean"},
        "background_killed": field("integer", "Leftover processes that were killed"),
        "stdout_truncated": {"type": "boolean"},
        "stderr_truncated": {"type": "boolean"},
    }));
    output["properties"]["signal"] = field("string", "The signal that ended the command");
    output["properties"]["error"] = field("string", "Why the command could not start");
    let hints = ToolAnnotations::new().read_only(false).destructive(true).idempotent(false);
    tool("exec", description, input, output, hints)
}

pub fn list_servers() -> Tool {
    let input = json!({"type": "object", "properties": {}});
    let server = record(json!({
        "server_id": {"type": "integer"},
        "name": {"type": "string"},
        "connected": field("boolean", "False is normal: exec connects when it needs to"),
    }));
    let output = record(json!({"servers": {"type": "array", "items": server}}));
    let hints = ToolAnnotations::new().read_only(true).destructive(false).idempotent(true);
    tool(
        "list_servers",
        "List the machines that exec may use, with their ids.",
        input,
        output,
        hints,
    )
}

fn tool(
    name: &'static str,
    description: &'static str,
    input: Value,
    output: Value,
    hints: ToolAnnotations,
) -> Tool {
    let mut tool = Tool::new(name, description, object(input));
    tool.output_schema = Some(object(output).into());
    tool.annotations = Some(hints.open_world(false));
    tool
}

/// An object whose properties are all required.
fn record(properties: Value) -> Value {
    let properties = object(properties);
    let required: Vec<&String> = properties.keys().collect();
    json!({"type": "object", "properties": properties, "required": required})
}

fn field(kind: &str, description: &str) -> Value {
    json!({"type": kind, "description": description})
}
