//! Linux, and more slowly any other Unix.

pub mod directory;
pub mod estate;
mod family;
pub mod files;
#[cfg(target_os = "linux")]
pub mod linux;
pub mod member;
pub mod pipe;
#[cfg(not(target_os = "linux"))]
pub mod posix;
pub mod program;
pub mod readers;
mod signals;
pub mod slot;
#[allow(unsafe_code)]
mod sys;
pub mod tree;
pub mod trees;
pub mod ward;

pub use std::fs::canonicalize;

use nix::sys::signal::Signal;
pub use nix::unistd::Pid;
use shellproof_common::startup;
use tokio_util::sync::CancellationToken;

#[cfg(target_os = "linux")]
pub use self::linux as platform;
#[cfg(not(target_os = "linux"))]
pub use self::posix as platform;

pub const CAN_DETACH: bool = true;

/// The only signals that we handle.
const SHUTDOWN_SIGNALS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];
/// Enough for every call in flight to hold its pipes.
const DESCRIPTORS_WANTED: u64 = 4096;
/// How often to look at a tree that keeps changing.
const WALKS: usize = 4;

/// No variable is essential here.
pub fn complete_environment() {}

/// Undoes what a host may have left us: blocked or ignored signals, stray descriptors, a low limit.
/// Call it before a second thread exists, so that all of them get its signal mask.
pub fn prepare_this_process() {
    // Blocking a signal spares us as well as ignoring it, and one call undoes it for a command.
    let mut blocked = sys::stop_ignoring_signals();
    blocked.add(Signal::SIGCHLD);
    // A limit on file sizes must cost a saved file, and not the server.
    blocked.add(Signal::SIGXFSZ);
    SHUTDOWN_SIGNALS.into_iter().for_each(|signal| blocked.remove(signal));
    let _ = blocked.thread_set_mask();
    sys::keep_inherited_descriptors_private();
    startup::raise_descriptor_limit(DESCRIPTORS_WANTED);
}

pub fn shutdown_on_signals() -> std::io::Result<CancellationToken> {
    startup::shutdown_on(&SHUTDOWN_SIGNALS)
}

pub fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("SIG{number}"), |signal| signal.to_string())
}
