//! Fills the placeholders in the user's description of a launch.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::{Settings, Target};
use crate::adapter::fill;
use crate::base::excerpt::excerpt;
use crate::base::words::text_of;

const DEFAULT_CAP: usize = 64 << 10;

/// A launch with its placeholders filled.
pub struct LaunchLine {
    pub argv: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
    pub url: Option<String>,
    /// What the file that `{config}` names must hold, if the launch reads one.
    pub config: Option<String>,
    /// The same as evidence, where a check or an adapter has shaped it.
    pub shown_config: Option<String>,
}

impl LaunchLine {
    /// `usual_timeout` is for a launch that must have one, although `settings` want none.
    pub fn new(
        target: &Target,
        settings: &Settings,
        mut variables: BTreeMap<String, Value>,
        config_path: &Path,
        usual_timeout: Duration,
    ) -> io::Result<Self> {
        let config = || target.config(settings, variables.clone());
        let config = target.mentions("config").then(config).transpose()?;
        let port = if target.mentions("port") { free_port()? } else { 0 };
        let timeout = settings.timeout.unwrap_or(usual_timeout);
        variables.extend([
            ("config".into(), text_of(config_path).into()),
            ("port".into(), port.to_string().into()),
            ("timeout".into(), timeout.as_secs().to_string().into()),
            ("max_output_bytes".into(), settings.cap.unwrap_or(DEFAULT_CAP).to_string().into()),
        ]);
        let filled = |word: &String| match fill(&word.as_str().into(), &variables) {
            Some(Value::String(word)) => word,
            _ => word.clone(),
        };
        let env = target.env.iter().map(|(name, value)| (name.into(), filled(value).into()));
        let env = env.chain(settings.server_env.iter().cloned()).collect();
        let is_telling = settings.before.is_some() || target.adapter.config.is_some();
        let shown = config.as_deref().filter(|_| is_telling).map(str::trim_end);
        Ok(Self {
            shown_config: shown
                .map(|config| excerpt(if config.is_empty() { "(empty)" } else { config }, 3000)),
            argv: target.command.iter().map(filled).collect(),
            env,
            url: target.url.as_ref().map(filled),
            config,
        })
    }
}

fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}
