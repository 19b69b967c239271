//! Where a file means something else to us than to Go. docs/config.md has the whole table.

use serde_json::Value;
use shellproof_common::yaml;

use shellproof_config::{Config, Connect, MAX_OUTPUT_BYTES, ToolName};

/// What the file says, before paths are resolved and a preset is applied.
pub struct Written {
    has_relative_directory: bool,
    has_env: bool,
    /// Variables such as `1.10`, which Go reads as a number and prints anew.
    respelled: Vec<String>,
}

impl Written {
    pub(super) fn of(text: &str, connect: Option<&Connect>) -> Self {
        let default = Connect::default();
        let Connect { working_dir, env, .. } = connect.unwrap_or(&default);
        let typed: Value = yaml::parse(text, "").unwrap_or_default();
        let source = typed["sources"].as_object().and_then(|sources| sources.values().next());
        let typed_env = &source.unwrap_or(&Value::Null)["connect"]["env"];
        let is_respelled = |name: &&String| match &typed_env[name] {
            Value::Number(number) if number.is_f64() => {
                number.as_f64().is_some_and(|number| number.to_string() != env[*name])
            }
            Value::Number(number) => number.to_string() != env[*name],
            Value::Bool(_) => ["True", "TRUE", "False", "FALSE"].contains(&env[*name].as_str()),
            _ => false,
        };
        Self {
            has_relative_directory: working_dir.as_ref().is_some_and(|path| path.is_relative()),
            has_env: !env.is_empty(),
            respelled: env.keys().filter(is_respelled).cloned().collect(),
        }
    }

    /// Those that touch this file, each starting with its key. `config` is what came of it.
    pub fn differences(&self, config: &Config) -> Vec<String> {
        let connect = &config.connect;
        let mut differences = Vec::new();
        let mut note = |applies: bool, text: &str| differences.extend(applies.then(|| text.into()));
        note(
            self.has_relative_directory,
            "working_dir: it is relative to this file, not to the launch directory; ~ is your home",
        );
        note(
            connect.default_cap() != connect.largest_cap() && connect.max_output_bytes == 0,
            &format!(
                "max_output_bytes: the default is {}, not {MAX_OUTPUT_BYTES}",
                connect.default_cap()
            ),
        );
        note(
            connect.max_timeout.given().is_none() || config.preset.is_some(),
            &format!("max_timeout: a call may ask for {:?} at most", connect.max_timeout()),
        );
        let theirs = if self.has_env { "none" } else { "all" };
        note(
            connect.inherit_env.is_none(),
            &format!("env: commands inherit the variables of inherit_env, not {theirs}"),
        );
        note(
            !self.respelled.is_empty(),
            &format!("env: kept as written, not as a number or boolean: {:?}", self.respelled),
        );
        let added = config.tools().iter().filter(|tool| **tool != ToolName::RunCommand);
        let added: Vec<String> = added.map(|tool| config.name_of(*tool)).collect();
        note(!added.is_empty(), &format!("tools: also served: {}", added.join(", ")));
        note(
            !config.before.is_empty(),
            "before: commands start in working_dir, not in the launch directory",
        );
        note(
            config.before.iter().any(|before| has_background_job(&before.command.0)),
            "before: a job started with & is killed when its command exits",
        );
        differences
    }
}

fn has_background_job(command: &str) -> bool {
    ["&&", ">&", "<&"]
        .iter()
        .fold(command.to_owned(), |rest, it| rest.replace(it, ""))
        .contains('&')
}
