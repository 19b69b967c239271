//! What hosts and models are told about each tool. Every request to a model pays for these words.

use std::path::Path;

use rmcp::model::Tool;
use serde_json::{Value, json};
use shellproof_common::exec::{self, CommandTool, field};

use shellproof_config::{Config, ToolName};

use crate::process::os::CAN_DETACH;

/// `limits` are those of the sandbox.
pub fn describe(name: ToolName, config: &Config, root: &Path, limits: Option<&str>) -> Tool {
    let mut tool = match name {
        ToolName::Exec => describe_exec(config, root),
        ToolName::RunCommand => describe_run_command(config, root),
        ToolName::Job => describe_job(config),
    };
    if let Some(limits) = limits.filter(|_| name != ToolName::Job) {
        tool.description += &format!(" {limits}");
    }
    let mut tool = Tool::from(tool);
    tool.name = config.name_of(name).into();
    tool.output_schema.take_if(|_| !config.structured_results());
    tool
}

fn timeouts(config: &Config) -> String {
    format!("Default {:?}, at most {:?}", config.connect.timeout(), config.connect.max_timeout())
}

fn caps(config: &Config) -> String {
    format!("Default {}, at most {}", config.connect.default_cap(), config.connect.largest_cap())
}

fn describe_exec(config: &Config, root: &Path) -> CommandTool {
    let directory = format!("Where to start: {} (the default) or below it", root.display());
    let mut output = exec::output_schema();
    if config.connect.save_output() {
        add(&mut output, "string", &["stdout_file", "stderr_file"]);
    }
    let summary = "Run a program with arguments, without a shell.";
    let description = if CAN_DETACH {
        exec::description(summary)
    } else {
        format!(
            "{summary} When it exits or times out, everything it started is killed. Long output \
             keeps its head and tail."
        )
    };
    CommandTool {
        name: "exec",
        description,
        properties: exec::properties(&directory, &timeouts(config), &caps(config)),
        required: &["cmd"],
        output,
    }
}

fn describe_run_command(config: &Config, root: &Path) -> CommandTool {
    let mut properties = json!({
        "command": {"type": "string"},
        "directory": field("string", &format!("In {}, the default", root.display())),
        "env": {"type": "object", "additionalProperties": {"type": "string"}},
        "stdin": {"type": "string"},
        "timeout": field("string", &format!("Kill it after this. {}", timeouts(config))),
        "max_output_bytes": field("integer", &caps(config)),
    });
    let mut output = json!({"properties": {}});
    let counts = ["exit_code", "stdout_bytes", "stderr_bytes", "duration_ms", "background_killed"];
    add(&mut output, "integer", &counts);
    add(&mut output, "string", &["stdout", "stderr"]);
    add(&mut output, "boolean", &["timed_out", "truncated"]);
    let mut output = exec::record(output["properties"].take());
    add(&mut output, "string", &["signal", "error", "note"]);

    let shell = config.connect.shell();
    let warning = config.connect.shell_warning();
    let even = if CAN_DETACH { "`&` and nohup" } else { "`start`" };
    let mut description = format!(
        "Run a command line in a fresh {shell}{warning}, with no terminal. When it exits, all it \
         started is killed, {even} too. "
    );
    if config.offers_jobs() {
        description +=
            "To keep a server or watcher running, give wait or until: it becomes a job. ";
        let default = config.wait().map_or(String::new(), |wait| format!(". Default {wait:?}"));
        properties["wait"] = field("string", &format!("Reply with a job id after this{default}"));
        properties["until"] = field("string", "Or once it prints this text");
        properties["keep_stdin"] = field("boolean", "For job's input");
        add(&mut output, "string", &["job"]);
        add(&mut output, "boolean", &["running", "stopped"]);
    } else if CAN_DETACH {
        description += "To keep a process running, run `setsid PROGRAM >log 2>&1 &`. ";
    }
    description += "Long output keeps its head and tail";
    if config.connect.save_output() {
        description += "; grep the file that is named for the rest";
        add(&mut output, "string", &["stdout_file", "stderr_file"]);
    }
    description += ". Durations are like \"90s\" or \"2m\".";
    CommandTool { name: "run_command", description, properties, required: &["command"], output }
}

fn describe_job(config: &Config) -> CommandTool {
    // Listing `run_command`'s fields again would take a fifth of the whole list.
    let mut output = json!({"type": "object"});
    output["properties"]["jobs"] = json!({"type": "array", "items": {"type": "object"}});
    let mut tool = CommandTool {
        name: "job",
        description: "Get the status and new output of a job from run_command, as in its result. \
                      With no id, list the jobs."
            .into(),
        properties: json!({
            "id": {"type": "string"},
            "input": field("string", "Write to its stdin; end a line with \\n"),
            "eof": field("boolean", "Close its stdin"),
            "stop": field("boolean", "Kill it and all it started"),
            "wait": field("string", "Wait this long for its end, like \"30s\""),
            "until": field("string", "Or until it prints this text"),
        }),
        required: &[],
        output,
    };
    if !config.before.is_empty() {
        tool.description += " The project's services are jobs too.";
        tool.properties["restart"] = field("boolean", "Start a service again");
    }
    tool
}

fn add(schema: &mut Value, kind: &str, names: &[&str]) {
    for name in names {
        schema["properties"][name] = json!({"type": kind});
    }
}
