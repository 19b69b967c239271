//! The server under test as the user named it, and the placeholders in that description.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::Reapers;
use super::launch::StdioKind;
use crate::adapter::{Adapter, ConfigTemplate, Placeholders};
use crate::mcp::{Era, HeaderMarks, OutputSchemas, Throttle};

pub struct Target {
    /// Empty for a server that is already running at `url`.
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    pub url: Option<String>,
    pub headers: Vec<(String, String)>,
    pub era: Era,
    pub adapter: Adapter,
    /// The probe's path, for commands that do not share the harness's folder.
    pub far_probe: Option<String>,
    pub reapers: Reapers,
    pub throttle: Arc<Throttle>,
    pub header_marks: Arc<HeaderMarks>,
    pub output_schemas: Arc<OutputSchemas>,
}

/// What a check wants of a launch. Whatever is unset stays out of the config.
#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    pub timeout: Option<Duration>,
    pub cap: Option<usize>,
    /// Stands in for the scratch folder as `{dir}`.
    pub dir: Option<String>,
    pub before: Option<Value>,
    /// Variables that the config gives to commands.
    pub configured_env: Option<Value>,
    /// Variables for the server itself.
    pub server_env: Vec<(OsString, OsString)>,
    pub stdio: StdioKind,
    pub era: Option<Era>,
}

impl Settings {
    /// Whether any check but the one that chose them may want them.
    pub fn suit_other_checks(&self) -> bool {
        *self == Self { timeout: self.timeout, cap: self.cap, era: self.era, ..Self::default() }
    }
}

impl Target {
    pub fn launches(&self) -> bool {
        !self.command.is_empty()
    }

    /// Whether the launch line takes `{name}`.
    pub fn mentions(&self, name: &str) -> bool {
        let placeholder = format!("{{{name}}}");
        let values = self.env.iter().map(|(_, value)| value);
        self.launches() && self.command.iter().chain(values).any(|word| word.contains(&placeholder))
    }

    /// Whether a launch can set `{name}`, directly or through `{config}`.
    pub fn can_set(&self, name: &str) -> bool {
        self.mentions(name)
            || (self.mentions("config") && self.template().takes(name, &self.adapter.supervisor))
    }

    /// The directory that commands are confined to, if any is known; it may hold `{dir}`.
    pub fn root(&self, probe_by_name: bool) -> Option<&str> {
        // `{dir}` may also be given as a mount, a home, or the PATH where the probe is found.
        let names_root = |name: &str, value: &str| {
            let elsewhere = ["PATH", "HOME", "TMPDIR"].contains(&name)
                || (probe_by_name && name.ends_with("PATH"));
            value == "{dir}" && !elsewhere
        };
        let words = self.command.iter().flat_map(|word| word.split_whitespace());
        let in_arguments = words.map(|word| word.trim_matches(['"', '\''])).any(|word| {
            let (name, value) = word.split_once('=').unwrap_or(("", word));
            names_root(name, value)
        });
        let in_env =
            self.launches() && self.env.iter().any(|(name, value)| names_root(name, value));
        let in_config = self.mentions("config") && self.template().names_a_root();
        match self.adapter.root.as_deref() {
            Some("none") => None,
            Some(root) => Some(root),
            None => (in_arguments || in_env || in_config).then_some("{dir}"),
        }
    }

    pub fn template(&self) -> ConfigTemplate {
        self.adapter.config.clone().unwrap_or_default()
    }

    /// The contents of `{config}`.
    pub(super) fn config(
        &self,
        settings: &Settings,
        mut variables: Placeholders,
    ) -> io::Result<String> {
        variables.extend([
            ("timeout".into(), settings.timeout.map(|timeout| timeout.as_secs()).into()),
            ("max_output_bytes".into(), settings.cap.into()),
            ("env".into(), settings.configured_env.clone().into()),
            ("before".into(), settings.before.clone().into()),
        ]);
        self.template().write(variables).map_err(io::Error::other)
    }
}
