//! Drives a server that runs commands from its config: there a command is no request at all.

use std::time::Duration;

use serde_json::Value;

use super::Launcher;
use crate::base::words::{shell_word, text_of};
use crate::witness::SavedScript;

/// A `before` command.
pub struct Supervised {
    pub script: SavedScript,
    /// Its entry in the config, less the command.
    pub policy: Value,
}

pub fn go_duration(length: Duration) -> String {
    format!("{}ms", length.as_millis().max(1))
}

/// Sees to it that the next server is a new one, with these commands.
pub fn configure(launcher: &mut Launcher, commands: &[&Supervised]) {
    let probe = shell_word(&text_of(&launcher.folder().probe()));
    let entry = |command: &&Supervised| {
        let mut entry = command.policy.clone();
        // With `exec`, since a shell in between would turn a signal into an exit code.
        entry["command"] = format!("exec {probe} {}", command.script).into();
        entry
    };
    launcher.dismiss();
    launcher.change_settings(|it| it.before = Some(commands.iter().map(entry).collect()));
}
