//! What hosts and models are told about each tool. Listing them waits for no machine.

use rmcp::model::{Tool, ToolAnnotations, object};
use serde_json::json;
use shellproof_common::exec::{self, CommandTool, field, record};

/// shellproof-server's, plus `server_id`.
pub fn exec() -> Tool {
    let per_server = "Each server has its own default and maximum";
    let cwd = "Where to start: the server's working directory (the default) or below it";
    let mut properties = exec::properties(cwd, per_server, per_server);
    properties["server_id"] = field("integer", "The machine: an id from list_servers");
    Tool::from(CommandTool {
        name: "exec",
        description: exec::description(
            "Run a program with arguments, without a shell, on the machine that server_id picks.",
        ),
        properties,
        required: &["server_id", "cmd"],
        output: exec::output_schema(),
    })
}

pub fn list_servers() -> Tool {
    let description = "List the machines that exec may use, with their ids.";
    let input = json!({"type": "object", "properties": {}});
    let server = record(json!({
        "server_id": {"type": "integer"},
        "name": {"type": "string"},
        "connected": field("boolean", "False is normal: exec connects when it needs to"),
    }));
    let output = record(json!({"servers": {"type": "array", "items": server}}));
    let hints = ToolAnnotations::new().read_only(true).destructive(false).idempotent(true);
    let mut tool = Tool::new("list_servers", description, object(input));
    tool.output_schema = Some(object(output).into());
    tool.annotations = Some(hints.open_world(false));
    tool
}
