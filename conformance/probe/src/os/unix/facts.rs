//! How the leader finds itself started.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use super::numbers::O_NONBLOCK;
use super::{extra_descriptors, sys};
use crate::event::Facts;

pub fn gather_facts() -> Facts {
    let describe = |fd| match std::fs::read_link(format!("/dev/fd/{fd}")) {
        Ok(target) => format!("{fd} ({})", target.display()),
        Err(_) => format!("{fd}"),
    };
    let extra_descriptors = extra_descriptors().into_iter().map(describe).collect();
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let terminals = [
        ("stdin", io::stdin().is_terminal()),
        ("stdout", io::stdout().is_terminal()),
        ("stderr", io::stderr().is_terminal()),
    ];
    let stdin = io::stdin().as_fd().try_clone_to_owned().and_then(|fd| File::from(fd).metadata());
    Facts {
        args: std::env::args_os().skip(2).map(lossy).collect(),
        env: std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect(),
        directory: lossy(std::env::current_dir().unwrap_or_default().into()).into(),
        terminals: terminals
            .iter()
            .filter(|(_, is)| *is)
            .map(|(name, _)| name.to_string())
            .collect(),
        opens_tty: File::options().read(true).custom_flags(O_NONBLOCK).open("/dev/tty").is_ok(),
        leads_group: sys::getpgrp() as u32 == std::process::id(),
        blocked_signals: (1..32).filter(|signal| sys::is_blocked(*signal)).collect(),
        ignored_signals: (1..32).filter(|signal| sys::was_ignored_at_start(*signal)).collect(),
        extra_descriptors,
        stdin_is_unreadable: sys::stdin_was_unreadable(),
        stdin_identity: stdin.ok().map(|stdin| (stdin.dev(), stdin.ino())),
    }
}
