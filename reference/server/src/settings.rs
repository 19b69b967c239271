//! What is in force once the flags, the config, the preset and this machine are put together.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use serde_json::json;
use shellproof_common::file::expand_home;

use crate::config::{Config, Preset, ToolName};
use crate::job::{Root, check_program, find_program};

#[derive(clap::Args)]
pub struct Sources {
    /// A YAML or JSON config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Other defaults, which the config's own keys override
    #[arg(long, value_name = "NAME")]
    preset: Option<Preset>,
    /// The directory that commands start in or below; overrides the config
    #[arg(long, value_name = "DIR")]
    working_dir: Option<PathBuf>,
}

pub struct Settings {
    pub config: Config,
    pub root: Arc<Root>,
}

impl Settings {
    /// Hosts start us without a shell, so a `~` in a flag is ours to expand.
    pub fn resolve(flags: Sources) -> anyhow::Result<Self> {
        let mut config = match &flags.config {
            Some(path) => Config::load(&expand_home(path)?)?,
            None => Config::default(),
        };
        config.preset = flags.preset.or(config.preset);
        config.apply_preset()?;
        config.apply_tool_rules();
        let root = match (&flags.working_dir, &config.connect.working_dir) {
            (Some(directory), _) => {
                Root::open(&expand_home(directory)?).context("--working-dir")?
            }
            (None, Some(directory)) => {
                Root::open(directory).context(config.connect.working_dir_place.clone())?
            }
            (None, None) => Root::open(".".as_ref()).context("the launch directory")?,
        };
        let directory = root.enter(None)?;
        let env = config.connect.environment();
        // By its path, so that a call's own PATH cannot lose it; and never one from the project.
        config.connect.choose_shell(|name| {
            let path = find_program(name, &env, directory.as_fd()).ok()?.into_string().ok()?;
            path.starts_with('/').then_some(path)
        });
        Ok(Self { config, root: Arc::new(root) })
    }

    /// A launch does not ask this: `exec` needs no shell, and a `before` command may install one.
    pub fn check_shell(&self) -> anyhow::Result<()> {
        let connect = &self.config.connect;
        let shell = connect.shell();
        if connect.names_shell() || self.config.tools().contains(&ToolName::RunCommand) {
            let directory = self.root.enter(None)?;
            let found = find_program(shell, &connect.environment(), directory.as_fd());
            found
                .and_then(|path| check_program(path.as_c_str(), directory.as_fd()))
                .with_context(|| format!("shell: cannot start {shell:?}"))?;
        }
        Ok(())
    }

    /// Values of the user's `env` may be secrets, and are left out.
    pub fn describe(&self) -> anyhow::Result<String> {
        let Self { config, root } = self;
        let connect = &config.connect;
        let public = config.preset.map(Preset::config).transpose()?.unwrap_or_default().connect.env;
        let mut env = connect.env.clone();
        for (name, value) in &mut env {
            if name != "PATH" && !public.contains_key(name) {
                *value = "(not shown)".into();
            }
        }
        let duration = |duration| format!("{duration:?}");
        let names: Vec<_> = config.tools().iter().map(|tool| config.name_of(*tool)).collect();
        let lines = [
            ("preset", json!(config.preset)),
            ("tools", json!(names)),
            ("structured_results", json!(config.structured_results())),
            ("disable_command_execute", json!(config.disable_command_execute)),
            ("before", json!(format!("{} commands", config.before.len()))),
            ("connect.shell", json!(connect.shell())),
            ("connect.shell_flags", json!(connect.shell_flags())),
            ("connect.wait", json!(config.wait().map(duration))),
            ("connect.timeout", json!(duration(connect.timeout()))),
            ("connect.max_timeout", json!(duration(connect.max_timeout()))),
            ("connect.default_output_bytes", json!(connect.default_cap())),
            ("connect.max_output_bytes", json!(connect.largest_cap())),
            ("connect.save_output", json!(connect.save_output())),
            ("connect.tidy_text", json!(connect.tidy_text())),
            ("connect.inherit_env", json!(connect.inherited())),
            ("connect.env", json!(env)),
        ];
        let lines = lines.map(|(key, value)| match value.as_str() {
            Some(text) => format!("{key}: {text}\n"),
            None if value.is_null() => format!("{key}: none\n"),
            None => format!("{key}: {value}\n"),
        });
        let mut text =
            format!("ok: commands start in {}\n{}", root.path().display(), lines.concat());
        for difference in config.differences_from_go() {
            text += &format!("unlike the Go server: {difference}\n");
        }
        Ok(text)
    }
}
