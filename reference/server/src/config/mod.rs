//! The config's shape and defaults. Zero, or a key with no value, means "the default".

mod duration;
mod file;
mod values;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

pub use self::duration::parse_duration;
pub use self::values::check_variable;
use self::values::{Address, CommandText, GoDuration, or_default};

const DEFAULT_OUTPUT_BYTES: usize = 64 << 10;
pub const MAX_BEFORE_COMMANDS: usize = 256;
const MAX_OUTPUT_BYTES: usize = 1 << 20;
const INHERITED: [&str; 10] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TERM", "TMPDIR"];

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// What the server calls itself in the handshake.
    pub name: Option<String>,
    pub title: Option<String>,
    pub version: Option<String>,
    #[serde(skip)]
    pub connect: Connect,
    #[serde(deserialize_with = "values::tools")]
    pub tools: Vec<Dialect>,
    #[serde(deserialize_with = "or_default")]
    pub disable_command_execute: bool,
    #[serde(deserialize_with = "values::before")]
    pub before: Vec<Before>,
    // The two places where a file may give `connect`; `load` picks.
    #[serde(rename = "connect")]
    plain: Option<serde_saphyr::Spanned<Connect>>,
    #[serde(deserialize_with = "values::source")]
    sources: Option<Source>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: None,
            title: None,
            version: None,
            connect: Connect::default(),
            tools: Dialect::ALL.into(),
            disable_command_execute: false,
            before: Vec::new(),
            plain: None,
            sources: None,
        }
    }
}

/// One of the tools that a server can offer.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    #[serde(alias = "server.exec")]
    Exec,
    RunCommand,
}

impl Dialect {
    const ALL: [Self; 2] = [Self::Exec, Self::RunCommand];
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Source {
    #[serde(rename = "type")]
    _kind: SourceKind,
    connect: Option<serde_saphyr::Spanned<Connect>>,
}

/// Read first, so that a source of another type is refused for its type and not for its keys.
#[derive(Default, Deserialize)]
struct SourceTypes {
    #[serde(rename = "sources")]
    _sources: Option<BTreeMap<String, SourceType>>,
}

#[derive(Deserialize)]
struct SourceType {
    #[serde(rename = "type")]
    _kind: Option<SourceKind>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum SourceKind {
    Shell,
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
    shell: Option<CommandText>,
    shell_flags: Option<Vec<String>>,
    #[serde(deserialize_with = "values::variables")]
    env: BTreeMap<String, String>,
    inherit_env: Option<Vec<String>>,
}

impl Connect {
    pub fn shell(&self) -> &str {
        self.shell.as_ref().map_or("/bin/sh", |shell| &shell.0)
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
        if self.max_output_bytes == 0 { DEFAULT_OUTPUT_BYTES } else { self.max_output_bytes }
    }

    pub fn largest_cap(&self) -> usize {
        if self.max_output_bytes == 0 { MAX_OUTPUT_BYTES } else { self.max_output_bytes }
    }

    /// What every tool command starts from.
    pub fn environment(&self) -> BTreeMap<OsString, OsString> {
        let wanted = self.inherit_env.clone().unwrap_or_else(|| INHERITED.map(String::from).into());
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
