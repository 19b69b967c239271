//! The server's config: its shape and defaults. Zero, or a key with no value, means "the default".

mod duration;
mod file;
mod futile;
mod inherit;
mod order;
mod os;
mod preset;
mod service;
pub mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::duration::parse_duration;
pub use self::os::set_variable;
pub use self::preset::Preset;
pub use self::service::{Before, HealthKeys, Healthcheck, Place, Restart, Test};
pub use self::values::check_variable;
use self::values::{CommandText, GoDuration, or_default};

const DEFAULT_OUTPUT_BYTES: usize = 64 << 10;
pub const MAX_BEFORE_COMMANDS: usize = 256;
pub const MAX_OUTPUT_BYTES: usize = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub preset: Option<Preset>,
    /// What the server calls itself in the handshake.
    pub name: Option<String>,
    pub title: Option<String>,
    pub version: Option<String>,
    #[serde(skip)]
    pub connect: Connect,
    #[serde(deserialize_with = "values::tools")]
    pub tools: Option<Vec<ToolName>>,
    pub structured_results: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    pub disable_command_execute: bool,
    #[serde(deserialize_with = "values::before")]
    pub before: Vec<Before>,
    /// Whoever writes this key wants the sandbox, with or without the flag.
    #[serde(deserialize_with = "values::present_even_if_empty")]
    pub sandbox: Option<Sandbox>,
    /// As the file gives it; `complete` checks it, and moves it to `connect`.
    #[serde(rename = "connect")]
    pub plain: Option<serde_saphyr::Spanned<Connect>>,
    /// Empty, or the file would be in the Go server's form.
    #[serde(rename = "sources")]
    pub _sources: Option<serde::de::IgnoredAny>,
    /// Stands before each tool's name.
    #[serde(skip)]
    pub tool_prefix: String,
    /// Not served, whatever `tools` and the preset say.
    #[serde(skip)]
    pub hidden_tools: Vec<ToolName>,
    /// A message for each setting that can have no effect.
    #[serde(skip)]
    pub futile: Vec<String>,
}

impl Config {
    pub fn tools(&self) -> &[ToolName] {
        self.tools.as_deref().unwrap_or(&[ToolName::Exec, ToolName::RunCommand, ToolName::Job])
    }

    /// Call it once the preset has had its say.
    pub fn drop_hidden_tools(&mut self) {
        let shown = self.tools().iter().filter(|tool| !self.hidden_tools.contains(tool));
        self.tools = Some(shown.copied().collect());
    }

    pub fn name_of(&self, tool: ToolName) -> String {
        format!("{}{}", self.tool_prefix, tool.as_str())
    }

    /// Only one that is served.
    pub fn tool_named(&self, name: &str) -> Option<ToolName> {
        let tool = ToolName::named(name.strip_prefix(&self.tool_prefix)?)?;
        self.tools().contains(&tool).then_some(tool)
    }

    pub fn offers_jobs(&self) -> bool {
        self.tools().contains(&ToolName::Job)
    }

    /// For a `run_command` that gives none. Without the `job` tool, an id would be of no use.
    pub fn wait(&self) -> Option<Duration> {
        self.connect.wait.given().filter(|_| self.offers_jobs())
    }

    pub fn structured_results(&self) -> bool {
        self.structured_results.unwrap_or(true)
    }
}

/// One of the tools that a server can offer.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolName {
    #[serde(alias = "server.exec")]
    Exec,
    RunCommand,
    Job,
}

impl ToolName {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Exec => "exec",
            Self::RunCommand => "run_command",
            Self::Job => "job",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        match name {
            // Listed without the dot, which several hosts reject.
            "exec" | "server.exec" => Some(Self::Exec),
            "run_command" => Some(Self::RunCommand),
            "job" => Some(Self::Job),
            _ => None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Connect {
    #[serde(deserialize_with = "values::directory")]
    pub working_dir: Option<PathBuf>,
    /// The file and line of `working_dir`, for when it cannot be opened.
    #[serde(skip)]
    pub working_dir_place: String,
    pub timeout: GoDuration,
    pub max_timeout: GoDuration,
    #[serde(deserialize_with = "values::output_bytes")]
    pub max_output_bytes: usize,
    #[serde(deserialize_with = "values::output_bytes")]
    pub default_output_bytes: usize,
    pub wait: GoDuration,
    pub stop_grace: GoDuration,
    pub save_output: Option<bool>,
    pub tidy_text: Option<bool>,
    pub shell: Option<CommandText>,
    /// A preset's shell, which counts only where the PATH has it.
    #[serde(skip)]
    pub preferred_shell: Option<CommandText>,
    pub shell_flags: Option<Vec<String>>,
    #[serde(deserialize_with = "values::variables")]
    pub env: BTreeMap<String, String>,
    pub inherit_env: Option<Vec<String>>,
    #[serde(deserialize_with = "or_default")]
    pub also_inherit: Vec<String>,
    #[serde(skip)]
    pub preset_inherits: Vec<String>,
}

impl Connect {
    pub fn shell(&self) -> &str {
        self.shell.as_ref().map_or(os::SHELL, |shell| &shell.0)
    }

    pub fn names_shell(&self) -> bool {
        self.shell.is_some()
    }

    pub fn shell_flags(&self) -> Vec<String> {
        let usual = os::ways_of(self.shell()).0.iter().map(|flag| flag.to_string());
        self.shell_flags.clone().unwrap_or_else(|| usual.collect())
    }

    /// What follows the shell's name in the tool's description.
    pub fn shell_warning(&self) -> &'static str {
        os::ways_of(self.shell()).1
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.or(self.max_timeout.or(Duration::MAX).min(Duration::from_secs(30)))
    }

    pub fn max_timeout(&self) -> Duration {
        self.max_timeout.or(self.timeout().max(Duration::from_secs(300)))
    }

    /// With the default, a timeout is answered within the 5 s that Nezha and the gateway allow.
    pub fn stop_grace(&self) -> Duration {
        self.stop_grace.or(Duration::from_secs(4))
    }

    pub fn default_cap(&self) -> usize {
        let mut given = [self.default_output_bytes, self.max_output_bytes].into_iter();
        given.find(|bytes| *bytes > 0).unwrap_or(DEFAULT_OUTPUT_BYTES)
    }

    pub fn largest_cap(&self) -> usize {
        if self.max_output_bytes == 0 { MAX_OUTPUT_BYTES } else { self.max_output_bytes }
    }

    pub fn save_output(&self) -> bool {
        self.save_output.unwrap_or_default()
    }

    pub fn tidy_text(&self) -> bool {
        self.tidy_text.unwrap_or_default()
    }
}

/// How the sandbox differs from its defaults.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    #[serde(deserialize_with = "values::paths")]
    pub writable: Vec<PathBuf>,
    #[serde(deserialize_with = "values::paths")]
    pub readable: Vec<PathBuf>,
    #[serde(deserialize_with = "values::paths")]
    pub hidden: Vec<PathBuf>,
    #[serde(deserialize_with = "or_default")]
    pub network: bool,
}
