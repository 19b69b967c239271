//! The `exec` tool, which the server offers and the gateway routes: its schema and its limits.
//!
//! The schemas are written out: derived ones hold `$ref`, type arrays and formats that some
//! hosts reject.

use rmcp::model::{CallToolResult, ContentBlock, MetaObject, Tool, ToolAnnotations, object};
use serde_json::{Value, json};

/// On one server.
pub const MAX_CALLS_IN_FLIGHT: usize = 512;
pub const FIELDS: [&str; 7] =
    ["cmd", "args", "cwd", "env", "stdin", "timeout_seconds", "max_output_bytes"];

/// The key in a result's `_meta` that says why a call was refused.
const REFUSAL: &str = "shellproof/refusal";
const DISABLED: &str = "execution_disabled";
const DISABLED_TEXT: &str =
    "command execution is disabled (disable_command_execute is set in the config)";

/// Each parameter describes the argument of its name.
pub fn properties(cwd: &str, timeout_seconds: &str, max_output_bytes: &str) -> Value {
    json!({
        "cmd": field("string", "The program: a name on PATH, or a path"),
        "args": {
            "type": "array",
            "items": {"type": "string"},
            "description": "Its arguments, passed as they are",
        },
        "cwd": field("string", cwd),
        "env": {
            "type": "object",
            "additionalProperties": {"type": "string"},
            "description": "Extra environment variables, for this call only",
        },
        "stdin": field("string", "Text for standard input"),
        "timeout_seconds": field("integer", timeout_seconds),
        "max_output_bytes": field("integer", &format!("Per stream. {max_output_bytes}")),
    })
}

pub fn description(summary: &str) -> String {
    format!(
        "{summary} When it exits or times out, everything it started is killed, `&` and nohup jobs \
         too. To keep a process running, use cmd `setsid` with args [\"-f\", PROGRAM, ...]. Long \
         output keeps its head and tail."
    )
}

pub fn field(kind: &str, description: &str) -> Value {
    json!({"type": kind, "description": description})
}

/// An object whose properties are all required.
pub fn record(properties: Value) -> Value {
    let properties = object(properties);
    let required: Vec<&String> = properties.keys().collect();
    json!({"type": "object", "properties": properties, "required": required})
}

/// What sets one tool that runs commands apart from another.
pub struct CommandTool {
    pub name: &'static str,
    pub description: String,
    pub properties: Value,
    pub required: &'static [&'static str],
    pub output: Value,
}

impl From<CommandTool> for Tool {
    fn from(CommandTool { name, description, properties, required, output }: CommandTool) -> Self {
        let mut input =
            json!({"type": "object", "properties": properties, "additionalProperties": false});
        if !required.is_empty() {
            input["required"] = required.into();
        }
        let hints = ToolAnnotations::new().read_only(false).destructive(true).idempotent(false);
        let mut tool = Self::new(name, description, object(input));
        tool.output_schema = Some(object(output).into());
        tool.annotations = Some(hints.open_world(false));
        // Or Claude Code keeps the tool from the model until it has searched for it.
        tool.meta = Some(MetaObject(object(json!({"anthropic/alwaysLoad": true}))));
        tool
    }
}

pub fn output_schema() -> Value {
    let mut schema = record(json!({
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
    schema["properties"]["signal"] = field("string", "The signal that ended the command");
    schema["properties"]["error"] = field("string", "Why the command could not start");
    schema["properties"]["note"] = field("string", "What the other fields do not tell");
    schema
}

/// A server's answer under `disable_command_execute`.
pub fn refusal_as_disabled() -> CallToolResult {
    let mut result = CallToolResult::error(vec![ContentBlock::text(DISABLED_TEXT)]);
    result.meta.get_or_insert_default().insert(REFUSAL.into(), DISABLED.into());
    result
}

/// The server's words, if `result` is that answer.
pub fn as_disabled(result: &CallToolResult) -> Option<&str> {
    let text = result.content.first()?.as_text()?.text.as_str();
    (result.meta.as_ref()?.get(REFUSAL)? == DISABLED).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_refusal_is_known_by_its_mark_alone() {
        let mut reworded = refusal_as_disabled();
        reworded.content = vec![ContentBlock::text("switched off")];
        assert_eq!(as_disabled(&reworded), Some("switched off"));

        reworded.meta = None;
        assert_eq!(as_disabled(&reworded), None);
    }
}
