//! What hosts and models are told about each tool.
//!
//! The schemas are written out: derived ones hold `$ref`, type arrays and formats that some
//! hosts reject.

use std::path::Path;

use rmcp::model::{Tool, ToolAnnotations, object};
use serde_json::{Value, json};

use super::Dialect;
use crate::config::Connect;

impl Dialect {
    pub fn describe(self, config: &Connect, root: &Path) -> Tool {
        let (timeout, longest) = (config.timeout(), config.max_timeout());
        let cap = config.default_cap();
        let directory = format!("Where to start: {} (the default) or below it", root.display());
        let env = json!({
            "type": "object",
            "additionalProperties": {"type": "string"},
            "description": "Extra environment variables, for this call only",
        });
        let (name, summary, detach, required, inputs) = match self {
            Self::Exec => (
                "exec",
                "Run a program with arguments, without a shell.",
                "use cmd `setsid` with args [\"-f\", PROGRAM, ...]",
                "cmd",
                json!({
                    "cmd": field("string", "The program: a name on PATH, or a path"),
                    "args": {
                        "type": "array",
                        "items": {"type": "string"},
                        "description": "Its arguments, passed as they are",
                    },
                    "cwd": field("string", &directory),
                    "env": env,
                    "stdin": field("string", "Text for standard input"),
                    "timeout_seconds":
                        field("integer", &format!("Default {timeout:?}, at most {longest:?}")),
                    "max_output_bytes": field(
                        "integer",
                        &format!("Per stream. Default {cap}, at most {}", config.largest_cap()),
                    ),
                }),
            ),
            Self::RunCommand => (
                "run_command",
                "Run a command line in a fresh shell, with no terminal and no input.",
                "run `setsid PROGRAM >log 2>&1 &`",
                "command",
                json!({
                    "command": field("string", &format!("A command line for {}", config.shell())),
                    "directory": field("string", &directory),
                    "env": env,
                    "timeout": field(
                        "string",
                        &format!("Such as \"90s\" or \"2m\". Default {timeout:?}, at most {longest:?}"),
                    ),
                }),
            ),
        };
        let description = format!(
            "{summary} When it exits or times out, everything it started is killed, `&` and nohup \
             jobs too. To keep a process running, {detach}. Long output keeps its head and tail."
        );
        let input = json!({
            "type": "object",
            "properties": inputs,
            "required": [required],
            "additionalProperties": false,
        });
        let hints = ToolAnnotations::new().read_only(false).destructive(true).idempotent(false);
        let mut tool = Tool::new(name, description, object(input));
        tool.output_schema = Some(object(self.output_schema()).into());
        tool.annotations = Some(hints.open_world(false));
        tool
    }

    fn output_schema(self) -> Value {
        let mut properties = object(json!({
            "exit_code": field("integer", "-1 after a signal, a timeout or a failed start"),
            "stdout": {"type": "string"},
            "stderr": {"type": "string"},
            "stdout_bytes": field("integer", "Bytes written, before any cut"),
            "stderr_bytes": field("integer", "Bytes written, before any cut"),
            "duration_ms": {"type": "integer"},
            "timed_out": {"type": "boolean"},
            "background_killed": field("integer", "Leftover processes that were killed"),
        }));
        let flags: &[&str] = match self {
            Self::Exec => &["stdout_truncated", "stderr_truncated"],
            Self::RunCommand => &["truncated"],
        };
        properties.extend(flags.iter().map(|flag| (flag.to_string(), json!({"type": "boolean"}))));
        let required: Vec<String> = properties.keys().cloned().collect();
        properties.insert("signal".into(), field("string", "The signal that ended the command"));
        properties.insert("error".into(), field("string", "Why the command could not start"));
        json!({"type": "object", "properties": properties, "required": required})
    }
}

fn field(kind: &str, description: &str) -> Value {
    json!({"type": kind, "description": description})
}
