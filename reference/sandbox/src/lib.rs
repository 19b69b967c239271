//! `--sandbox`: the server starts itself again under bubblewrap, or not at all.
//!
//! The process that the host started stays outside, and only passes on signals and the exit code.
//! Inside, the first process forks the server, and outlasts it until its guardian has finished.
//! The server has the host's own stdio, so a call passes through neither.

#[cfg(target_os = "linux")]
mod linux;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};
use shellproof_config::Config;

#[cfg(target_os = "linux")]
pub use self::linux::{enter, run};

pub struct Request<'a> {
    pub config: &'a Config,
    /// Absolute, with its symlinks.
    pub config_file: Option<&'a Path>,
    pub working_dir: &'a Path,
    /// The same with its symlinks, by which calls may name it.
    pub working_dir_as_given: &'a Path,
    /// Whether the config's services will run.
    pub serves: bool,
    /// For this program. One more follows, which is for `enter`.
    pub arguments: Vec<OsString>,
}

/// What the server inside needs to know.
#[derive(Deserialize, Serialize)]
pub struct Inside {
    /// In words for a model.
    pub limits: String,
    /// They lead tools to places that they can write.
    pub variables: BTreeMap<String, String>,
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: Request) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("it needs Linux; run the server in a container or a virtual machine instead")
}

#[cfg(not(target_os = "linux"))]
pub fn enter(_: &str, _: &std::ffi::CStr) -> anyhow::Result<Inside> {
    anyhow::bail!("it needs Linux")
}
