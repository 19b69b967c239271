//! What hosts and models are told about each tool.

use std::path::Path;

use rmcp::model::Tool;
use serde_json::json;
use shellproof_common::exec::{self, CommandTool, field};

use crate::config::{Connect, Dialect};

pub fn describe(dialect: Dialect, config: &Connect, root: &Path) -> Tool {
    let directory = format!("Where to start: {} (the default) or below it", root.display());
    let timeout = format!("Default {:?}, at most {:?}", config.timeout(), config.max_timeout());
    let cap = format!("Default {}, at most {}", config.default_cap(), config.largest_cap());
    Tool::from(match dialect {
        Dialect::Exec => CommandTool {
            name: "exec",
            summary: "Run a program with arguments, without a shell.",
            how_to_detach: exec::HOW_TO_DETACH,
            properties: exec::properties(&directory, &timeout, &cap),
            required: &["cmd"],
            cut_flags: &exec::CUT_FLAGS,
        },
        Dialect::RunCommand => CommandTool {
            name: "run_command",
            summary: "Run a command line in a fresh shell, with no terminal and no input.",
            how_to_detach: "run `setsid PROGRAM >log 2>&1 &`",
            properties: json!({
                "command": field("string", &format!("A command line for {}", config.shell())),
                "directory": field("string", &directory),
                "env": exec::env_field(),
                "timeout": field("string", &format!("Such as \"90s\" or \"2m\". {timeout}")),
            }),
            required: &["command"],
            cut_flags: &["truncated"],
        },
    })
}
