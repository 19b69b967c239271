//! Finds the settings that can have no effect. `--check` refuses them, and a launch only warns.

use super::inherit::looks_secret;
use super::{Config, Connect, ToolName};

/// The marks of a shell's syntax, a list or a regular expression.
const FOREIGN: &str = "=$%,;?[]{}^|\\\"'";

pub struct Futile {
    pub key: String,
    /// What stands on its line in the file.
    pub written: String,
    pub reason: String,
}

impl Config {
    /// Call it before a preset is applied: only what the user wrote is in question.
    pub(super) fn futile_connect_keys(&self) -> Vec<Futile> {
        let connect = &self.connect;
        let has_no_shell = !self.tools().contains(&ToolName::RunCommand);
        let wait = connect.wait.given();
        let usual_most = self.preset.is_none().then(|| connect.max_timeout());
        let most = connect.max_timeout.given().or(usual_most);
        let outlasts_all = wait.zip(most).is_some_and(|(it, most)| it >= most);
        let keys = [
            ("shell", connect.shell.is_some() && has_no_shell, "tools lacks run_command"),
            (
                "shell_flags",
                connect.shell_flags.is_some() && has_no_shell,
                "tools lacks run_command",
            ),
            ("wait", wait.is_some() && !self.offers_jobs(), "tools lacks job"),
            ("wait", outlasts_all, "max_timeout ends every command first"),
        ];
        let mut futile = Vec::new();
        for (key, _, reason) in keys.into_iter().filter(|(_, applies, _)| *applies) {
            futile.push(Futile { key: key.into(), written: key.into(), reason: reason.into() });
        }
        let own = connect.inherit_env.as_deref().unwrap_or_default();
        for (key, entries) in [("inherit_env", own), ("also_inherit", &connect.also_inherit)] {
            for entry in entries {
                futile.extend(why_nothing_passes(entry, connect).map(|reason| Futile {
                    // What follows an equals sign may be a secret.
                    key: format!(
                        "{key}: {:?}",
                        entry.split_inclusive('=').next().unwrap_or_default()
                    ),
                    written: if entry.is_empty() { key.into() } else { entry.clone() },
                    reason: reason.into(),
                }));
            }
        }
        futile
    }
}

fn why_nothing_passes(entry: &str, connect: &Connect) -> Option<&'static str> {
    let is_foreign = |c: char| c.is_whitespace() || c.is_control() || FOREIGN.contains(c);
    let is_odd = entry.is_empty() || entry.contains(is_foreign) || entry.contains(".*");
    if entry.contains('=') {
        Some("give a name alone here, or set a value under env")
    } else if is_odd && !std::env::vars_os().any(|(name, _)| name == entry) {
        Some("each entry is one bare name, in which * stands for any characters")
    } else if entry.contains('*') && looks_secret(entry) {
        Some("a pattern passes no name that looks like a secret; give the whole name")
    } else {
        connect.env.contains_key(entry).then_some("env sets that variable")
    }
}
