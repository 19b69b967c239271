//! Drives a server that runs commands from its config: there a command is no request at all.

use serde_json::Value;

use super::Launcher;
use crate::base::words::{shell_word, text_of};
use crate::witness::SavedScript;

/// A `before` command.
pub struct Supervised {
    pub script: SavedScript,
    /// Its entry in the config, less the command.
    pub entry: Value,
    /// With `exec` in front, so that the probe is the very process that the server waits for.
    pub replaces_shell: bool,
}

/// Sees to it that the next server is a new one, with these commands.
pub fn configure(launcher: &mut Launcher, commands: &[&Supervised]) {
    let probe = shell_word(&text_of(&launcher.folder().probe()));
    let entry = |command: &&Supervised| {
        let mut entry = command.entry.clone();
        let exec = if command.replaces_shell { "exec " } else { "" };
        entry["command"] = format!("{exec}{probe} {}", command.script).into();
        entry
    };
    launcher.dismiss();
    launcher.change_settings(|it| it.before = Some(commands.iter().map(entry).collect()));
}
