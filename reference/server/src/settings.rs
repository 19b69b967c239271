//! What is in force once the flags, the config, the preset and this machine are put together.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use serde_json::json;
use shellproof_common::file::{expand_home, read_text};
use shellproof_common::yaml;
use shellproof_config::{Config, Preset, ToolName};
use shellproof_go_config::{Reading, Written};
use shellproof_sandbox::Inside;

use crate::job::Root;
use crate::process::os::{check_program, find_program};

#[derive(clap::Args)]
pub struct Sources {
    /// A YAML or JSON config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Start from a bundled set of defaults, which the config can override
    #[arg(long, value_name = "NAME")]
    preset: Option<Preset>,
    /// The directory that commands start in or below; overrides the config
    /// [default: the current directory]
    #[arg(long, value_name = "DIR")]
    working_dir: Option<PathBuf>,
}

pub struct Settings {
    pub config: Config,
    /// Absolute.
    pub config_file: Option<PathBuf>,
    pub root: Arc<Root>,
    /// Those of the sandbox that this process is in, in words for a model.
    pub limits: Option<String>,
    pub warnings: Vec<String>,
    /// Of a file in the Go server's form.
    written: Option<Written>,
}

impl Settings {
    /// Hosts start us without a shell, so a `~` in a flag is ours to expand.
    pub fn resolve(flags: Sources, inside: Option<Inside>) -> anyhow::Result<Self> {
        let config_file = flags.config.as_deref().map(expand_home).transpose()?;
        let (mut config, warnings, written) = match &config_file {
            Some(path) => load(path, flags.preset)?,
            None => Default::default(),
        };
        config.preset = config.preset.or(flags.preset);
        config.apply_preset()?;
        config.drop_hidden_tools();
        let (limits, variables) = inside.map(|it| (it.limits, it.variables)).unzip();
        for (name, value) in variables.into_iter().flatten() {
            config.connect.env.entry(name).or_insert(value);
        }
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
            let path = find_program(name, &env, &directory).ok()?;
            path.to_str().filter(|_| path.is_absolute()).map(String::from)
        });
        let config_file = config_file.map(std::path::absolute).transpose()?;
        Ok(Self { config, config_file, root: Arc::new(root), limits, warnings, written })
    }

    /// A launch does not ask this: `exec` needs no shell, and a `before` command may install one.
    pub fn check_shell(&self) -> anyhow::Result<()> {
        let connect = &self.config.connect;
        let shell = connect.shell();
        if connect.names_shell() || self.config.tools().contains(&ToolName::RunCommand) {
            let directory = self.root.enter(None)?;
            let found = find_program(shell, &connect.environment(), &directory);
            found
                .and_then(|path| check_program(&path, &directory))
                .with_context(|| format!("shell: cannot start {shell:?}"))?;
        }
        Ok(())
    }

    /// Values of the user's `env` may be secrets, and are left out.
    pub fn describe(&self) -> anyhow::Result<String> {
        let Self { config, root, limits, written, .. } = self;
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
            ("sandbox", json!(limits)),
            ("connect.shell", json!(connect.shell())),
            ("connect.shell_flags", json!(connect.shell_flags())),
            ("connect.wait", json!(config.wait().map(duration))),
            ("connect.timeout", json!(duration(connect.timeout()))),
            ("connect.max_timeout", json!(duration(connect.max_timeout()))),
            ("connect.stop_grace", json!(duration(connect.stop_grace()))),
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
        for (label, names) in [
            ("withheld from commands, unless added to also_inherit", connect.withheld()),
            (
                "to be inherited, but not set here",
                connect.unmatched().into_iter().cloned().collect(),
            ),
        ] {
            if !names.is_empty() {
                text += &format!("{label}: {}\n", names.join(", "));
            }
        }
        for difference in written.iter().flat_map(|written| written.differences(config)) {
            text += &format!("unlike the Go server: {difference}\n");
        }
        Ok(text)
    }
}

/// A file of either form. `preset` overrides its own.
fn load(
    path: &Path,
    preset: Option<Preset>,
) -> anyhow::Result<(Config, Vec<String>, Option<Written>)> {
    let (text, file) = (read_text(path, yaml::MAX_FILE_MIB)?, path.display().to_string());
    let (mut config, warnings, written) = match shellproof_go_config::read(&text, &file)? {
        Some(Reading { config, warnings, written }) => (config, warnings, Some(written)),
        None => (Config::parse(&text, &file)?, Vec::new(), None),
    };
    config.preset = preset.or(config.preset);
    Ok((config.complete(&text, path)?, warnings, written))
}
