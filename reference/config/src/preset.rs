//! Presets: bundled config files that lie under the user's own.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::values::{CommandText, GoDuration};
use super::{Config, Connect, os};

#[derive(Clone, Copy, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    /// For a coding agent: bash, jobs, long timeouts and saved output
    Agent,
}

impl Preset {
    pub fn config(self) -> anyhow::Result<Config> {
        let (text, file) = match self {
            Self::Agent => (include_str!("agent.yaml"), "agent.yaml"),
        };
        Config::parse(text, file)?.complete(text, file.as_ref())
    }
}

impl Config {
    /// Takes from the preset whatever the user has left unsaid.
    pub fn apply_preset(&mut self) -> anyhow::Result<()> {
        if let Some(preset) = self.preset.map(Preset::config).transpose()? {
            self.tools = self.tools.take().or(preset.tools);
            self.connect.fill_from(preset.connect);
        }
        Ok(())
    }
}

impl Connect {
    /// `find` gives the path of a program that the PATH has.
    pub fn choose_shell(&mut self, find: impl FnMut(&str) -> Option<String>) {
        if self.shell.is_none() {
            let preferred = self.preferred_shell.as_ref().map(|shell| shell.0.as_str());
            self.shell = os::shells(preferred).into_iter().find_map(find).map(CommandText);
        }
    }

    fn fill_from(&mut self, mut preset: Self) {
        // A limit of the user's moves the preset's values, rather than clashing with them.
        let timeout = self.timeout.or(preset.timeout().min(self.max_timeout.or(Duration::MAX)));
        self.timeout = GoDuration(timeout);
        self.max_timeout = GoDuration(self.max_timeout.or(preset.max_timeout().max(timeout)));
        if self.default_output_bytes == 0 {
            self.default_output_bytes = preset.default_cap().min(self.largest_cap());
        }
        self.wait = GoDuration(self.wait.or(preset.wait.0));
        self.save_output = self.save_output.or(preset.save_output);
        self.tidy_text = self.tidy_text.or(preset.tidy_text);
        self.preferred_shell = preset.shell;
        if self.inherit_env.is_none() {
            self.preset_inherits = preset.also_inherit;
        }
        // Whoever names a variable to inherit wants its own value.
        let is_named = |name: &str| self.asked_for().any(|entry| entry == name);
        preset.env.retain(|name, _| !is_named(name) || std::env::var_os(name).is_none());
        preset.env.append(&mut self.env);
        self.env = preset.env;
    }
}
