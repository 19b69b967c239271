//! The server's side of `--sandbox`: asking to be started again, and arriving inside.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Context;
use clap::ValueEnum;
use shellproof_sandbox::Request;

use crate::settings::Settings;

/// `lead` is what makes this program the server. The paths are given anew, since a relative one or
/// a symlink may lead nowhere inside.
pub fn start_again(
    settings: &Settings,
    lead: Vec<OsString>,
    check: bool,
) -> anyhow::Result<ExitCode> {
    let Settings { config, config_file, root, .. } = settings;
    let mut arguments = lead;
    arguments.extend(["--working-dir".into(), root.path().into()]);
    if let Some(file) = config_file {
        // One that is no file is refused below.
        arguments.extend(["--config".into(), file.canonicalize().unwrap_or_default().into()]);
    }
    if let Some(preset) = config.preset.and_then(|preset| preset.to_possible_value()) {
        arguments.extend(["--preset".into(), preset.get_name().into()]);
    }
    arguments.extend(check.then(|| "--check".into()));
    arguments.push("--inside-sandbox".into());
    let request = Request {
        config,
        config_file: config_file.as_deref(),
        working_dir: root.path(),
        working_dir_as_given: &root.as_given,
        serves: !check,
        arguments,
    };
    shellproof_sandbox::run(request).context("cannot start the sandbox")
}
