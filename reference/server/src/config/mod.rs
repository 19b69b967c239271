//! The config's shape and defaults. Zero, or a key with no value, means "the default".

mod duration;
mod file;
mod go;
mod preset;
mod values;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::duration::parse_duration;
pub use self::preset::Preset;
pub use self::values::check_variable;
use self::values::{Address, CommandText, GoDuration, or_default};

const DEFAULT_OUTPUT_BYTES: usize = 64 << 10;
pub const MAX_BEFORE_COMMANDS: usize = 256;
const MAX_OUTPUT_BYTES: usize = 1 << 20;
const INHERITED: [&str; 10] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TERM", "TMPDIR"];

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
    tools: Option<Vec<ToolName>>,
    structured_results: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    pub disable_command_execute: bool,
    #[serde(deserialize_with = "values::before")]
    pub before: Vec<Before>,
    /// As the file gives it; `load` checks it, and moves it to `connect`.
    #[serde(rename = "connect")]
    plain: Option<serde_saphyr::Spanned<Connect>>,
    /// Empty, or `go` would have read the file.
    #[serde(rename = "sources")]
    _sources: Option<serde::de::IgnoredAny>,
    #[serde(skip)]
    pub go: go::Go,
}

impl Config {
    pub fn tools(&self) -> &[ToolName] {
        self.tools.as_deref().unwrap_or(&[ToolName::Exec, ToolName::RunCommand, ToolName::Job])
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
    timeout: GoDuration,
    max_timeout: GoDuration,
    #[serde(deserialize_with = "values::output_bytes")]
    max_output_bytes: usize,
    #[serde(deserialize_with = "values::output_bytes")]
    default_output_bytes: usize,
    wait: GoDuration,
    save_output: Option<bool>,
    tidy_text: Option<bool>,
    shell: Option<CommandText>,
    /// A preset's shell, which counts only where the PATH has it.
    #[serde(skip)]
    preferred_shell: Option<CommandText>,
    shell_flags: Option<Vec<String>>,
    #[serde(deserialize_with = "values::variables")]
    pub env: BTreeMap<String, String>,
    inherit_env: Option<Vec<String>>,
    #[serde(deserialize_with = "or_default")]
    also_inherit: Vec<String>,
}

impl Connect {
    pub fn shell(&self) -> &str {
        self.shell.as_ref().map_or("/bin/sh", |shell| &shell.0)
    }

    pub fn names_shell(&self) -> bool {
        self.shell.is_some()
    }

    pub fn shell_flags(&self) -> Vec<String> {
        self.shell_flags.clone().unwrap_or_else(|| vec!["-c".into()])
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.or(self.max_timeout.or(Duration::MAX).min(Duration::from_secs(30)))
    }

    pub fn max_timeout(&self) -> Duration {
        self.max_timeout.or(self.timeout().max(Duration::from_secs(300)))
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

    /// The names of the server's variables that commands get.
    pub fn inherited(&self) -> Vec<String> {
        let names = self.inherit_env.clone().unwrap_or_else(|| INHERITED.map(String::from).into());
        [names, self.also_inherit.clone()].concat()
    }

    /// What every tool command starts from.
    pub fn environment(&self) -> BTreeMap<OsString, OsString> {
        let wanted = self.inherited();
        let inherited =
            std::env::vars_os().filter(|(name, _)| wanted.iter().any(|one| name == one.as_str()));
        inherited.chain(self.env.iter().map(|(name, value)| (name.into(), value.into()))).collect()
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Before {
    pub command: CommandText,
    #[serde(default)]
    pub healthcheck: Option<Healthcheck>,
    #[serde(default, deserialize_with = "present_even_if_empty")]
    pub restart: Option<Restart>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Restart {
    /// Starts in all; zero is no limit.
    #[serde(deserialize_with = "or_default")]
    pub max_attempts: u64,
    delay: GoDuration,
}

impl Restart {
    pub fn delay(&self) -> Duration {
        self.delay.or(Duration::from_secs(5))
    }
}

/// A bare `restart:` means "for ever", where leaving it out means "once".
fn present_even_if_empty<'de, D: serde::Deserializer<'de>>(
    block: D,
) -> Result<Option<Restart>, D::Error> {
    or_default(block).map(Some)
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Healthcheck {
    pub tcp: Address,
    #[serde(default)]
    interval: GoDuration,
    #[serde(default)]
    timeout: GoDuration,
}

impl Healthcheck {
    pub fn interval(&self) -> Duration {
        self.interval.or(Duration::from_secs(1))
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.or(Duration::from_secs(30))
    }
}
