//! Everything that the harness prints or saves passes through here, and commands no CI system.

use std::io::Write;
use std::path::Path;

use anyhow::Context;
use serde::Serialize;

use super::files;
use super::inert::{inert, inert_json, without_ci_commands};
use super::secrets::redact;

pub fn to_json(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(inert_json(&serde_json::to_string_pretty(value)?) + "\n")
}

pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-") || super::os::names_our_stdout(path)
}

pub fn check_savable(path: &Path) -> anyhow::Result<()> {
    if is_stdout(path) { Ok(()) } else { files::check_writable(path) }
}

pub fn save(path: &Path, text: &str) -> anyhow::Result<()> {
    let text = &without_ci_commands(text);
    if !is_stdout(path) {
        return files::write(path, text);
    }
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to stdout")
        }
        _ => Ok(()),
    }
}

#[derive(Clone, Copy)]
pub enum Console {
    Stdout,
    Stderr,
}

impl Console {
    pub fn print(self, page: &str) {
        self.print_commands(&without_ci_commands(page));
    }

    /// For what a CI system or a shell is meant to obey.
    ///
    /// Colour is dropped for a pipe or under `NO_COLOR`. A closed pipe is the reader's choice.
    pub fn print_commands(self, text: &str) {
        let _ = match self {
            Self::Stdout => anstream::stdout().write_all(text.as_bytes()),
            Self::Stderr => anstream::stderr().write_all(text.as_bytes()),
        };
    }
}

pub fn print(page: &str) {
    Console::Stdout.print(page);
}

pub fn complain(message: &str) {
    let message = inert(&redact(message));
    Console::Stderr.print(&format!("shellproof: {message}\n"));
}
