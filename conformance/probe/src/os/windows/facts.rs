//! How the leader finds itself started.

use std::io::{self, IsTerminal};

use crate::event::Facts;

pub fn gather_facts() -> Facts {
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let terminals = [
        ("stdin", io::stdin().is_terminal()),
        ("stdout", io::stdout().is_terminal()),
        ("stderr", io::stderr().is_terminal()),
    ];
    // `Path` is PATH here.
    let variable = |(name, value)| (lossy(name).to_ascii_uppercase(), lossy(value));
    Facts {
        args: std::env::args_os().skip(2).map(lossy).collect(),
        env: std::env::vars_os().map(variable).collect(),
        directory: std::env::current_dir().unwrap_or_default(),
        terminals: terminals.iter().filter(|it| it.1).map(|it| it.0.into()).collect(),
        ..Facts::default()
    }
}
