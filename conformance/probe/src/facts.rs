//! How the leader finds itself started.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use nix::sys::signal::{SigSet, Signal};

use crate::event::Facts;
use crate::sys;

pub fn gather() -> Facts {
    let describe = |fd| match std::fs::read_link(format!("/dev/fd/{fd}")) {
        Ok(target) => format!("{fd} ({})", target.display()),
        Err(_) => format!("{fd}"),
    };
    let extra_descriptors = sys::extra_descriptors().into_iter().map(describe).collect();
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let blocked = SigSet::thread_get_mask().unwrap_or(SigSet::empty());
    let disturbance = |signal| match (blocked.contains(signal), sys::was_ignored_at_start(signal)) {
        (true, _) => Some(format!("{signal} blocked")),
        (_, true) => Some(format!("{signal} ignored")),
        _ => None,
    };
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
        opens_tty: File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open("/dev/tty")
            .is_ok(),
        leads_group: nix::unistd::getpgrp() == nix::unistd::getpid(),
        disturbed_signals: Signal::iterator().filter_map(disturbance).collect(),
        extra_descriptors,
        stdin_is_unreadable: sys::stdin_was_unreadable(),
        stdin_identity: stdin.ok().map(|stdin| (stdin.dev(), stdin.ino())),
    }
}
