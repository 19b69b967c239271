//! Windows. It has no signals and no `sh`, so the rows about those skip.

mod files;
mod launch;
mod processes;
mod sockets;
#[allow(unsafe_code)]
mod sys;

use std::io;

pub use shellproof_probe::os::{NULL_DEVICE, Socket, signal};

pub use self::files::*;
pub use self::launch::*;
pub use self::processes::*;
use self::signal::*;
pub use self::sockets::*;

pub const IS_POSIX: bool = false;

/// A reaper's is negative, since it is no process.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Pid(i32);

impl Pid {
    pub fn from_raw(id: i32) -> Self {
        Self(id)
    }

    pub fn as_raw(self) -> i32 {
        self.0
    }
}

impl std::fmt::Display for Pid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

pub fn prepare_this_process() {
    sys::catch_interrupts();
    shellproof_probe::os::keep_stdio_private();
    launch::end_descendants_with_this_process();
}

/// Such as `SIGTERM`.
pub fn signal_name(number: i32) -> &'static str {
    match number {
        SIGHUP => "SIGHUP",
        SIGINT => "SIGINT",
        SIGKILL => "SIGKILL",
        SIGSEGV => "SIGSEGV",
        SIGTERM => "SIGTERM",
        _ => "an unknown signal",
    }
}

/// For a process whose id cannot have been reused.
pub fn send_signal(process: Pid, number: i32) {
    match number {
        SIGKILL => sys::terminate_process(process.0 as u32),
        // Nothing is ever stopped.
        SIGCONT => {}
        // The server must not be blamed for what it never got.
        _ => crate::base::trouble::note(format!("Windows has no {}", signal_name(number))),
    }
}

/// Quotes a word where it needs it. One that needs none reads the same in cmd and in PowerShell.
pub fn shell_word(word: &str) -> String {
    if crate::base::regex!(r"^[\w\\/:.=+~-]+$").is_match(word) {
        return word.into();
    }
    // Backslashes count double before a quote, the closing one too.
    let escaped = crate::base::regex!(r#"(\\*)""#).replace_all(word, r#"$1$1\""#);
    format!("\"{escaped}{}\"", &word[word.trim_end_matches('\\').len()..])
}

/// A process may hold this many handles.
pub fn descriptor_limit() -> io::Result<u64> {
    Ok(1 << 24)
}

pub fn is_out_of_descriptors(_: &io::Error) -> bool {
    false
}

/// Only memory limits processes and threads.
pub fn room_for_tasks(_ample: u64) -> Option<(u64, String)> {
    None
}

/// The machine's idle clock ticks since it was started, and all of them.
pub fn processor_ticks() -> Option<[u64; 2]> {
    // The kernel's time includes the idle time.
    sys::system_times().map(|[idle, kernel, user]| [idle, kernel + user])
}
