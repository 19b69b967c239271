//! Fills the placeholders in the user's description of a launch.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::TcpListener;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::Value;

use super::{Settings, Target};
use crate::adapter::fill;
use crate::base::excerpt::excerpt;
use crate::base::words::text_of;

const DEFAULT_CAP: usize = 64 << 10;
/// Below those that systems hand out, so that no other socket gets one before its server binds it.
const PORTS: Range<u16> = 20_000..27_000;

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

/// Each launch gets the next, so no two that are starting have the same.
fn free_port() -> io::Result<u16> {
    // By chance, to keep away from another run's.
    static NEXT: LazyLock<AtomicUsize> =
        LazyLock::new(|| usize::from(RandomState::new().hash_one(()) as u16).into());
    let next = |_| PORTS.start + (NEXT.fetch_add(1, SeqCst) % PORTS.len()) as u16;
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    let none = || io::Error::other(format!("no port in {PORTS:?} is free for {{port}}"));
    PORTS.map(next).find(is_free).ok_or_else(none)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_port_is_not_given_again_while_its_server_may_be_starting() {
        let ports: std::collections::HashSet<u16> =
            (0..1000).map(|_| super::free_port().unwrap()).collect();
        assert_eq!(ports.len(), 1000);
    }
}
