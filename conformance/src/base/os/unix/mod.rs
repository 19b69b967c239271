//! Unix. What needs `/proc` finds nothing without it, and the rows that depend on that skip.

mod files;
mod launch;
mod limits;
mod load;
mod pipes;
mod processes;
mod remove;
mod sockets;
#[allow(unsafe_code)]
mod sys;

use nix::sys::signal::Signal;
pub use nix::unistd::Pid;
use shellproof_probe::os::signal::{SIGCHLD, SIGXFSZ};
pub use shellproof_probe::os::{NULL_DEVICE, Socket, signal};

pub use self::files::*;
pub use self::launch::*;
pub use self::limits::*;
pub use self::load::processor_ticks;
pub use self::pipes::NamedPipe;
pub use self::processes::*;
pub use self::remove::remove_tree;
pub use self::sockets::*;

pub const IS_POSIX: bool = true;

/// A socket for each of several hundred probe processes.
const DESCRIPTORS_WANTED: u64 = 4096;

pub fn prepare_this_process() {
    sys::catch_interrupts();
    sys::return_large_allocations();
    shellproof_probe::os::restore_default(SIGCHLD);
    shellproof_probe::os::keep_inherited_descriptors_private();
    // So that a limit on a file's size is an error, and not the end of us.
    shellproof_probe::os::ignore(SIGXFSZ);
    shellproof_common::startup::raise_descriptor_limit(DESCRIPTORS_WANTED);
}

/// Such as `SIGTERM`.
pub fn signal_name(number: i32) -> &'static str {
    Signal::try_from(number).map_or("an unknown signal", Signal::as_str)
}

/// For a process whose id cannot have been reused.
pub fn send_signal(process: Pid, number: i32) {
    let _ = nix::sys::signal::kill(process, Signal::try_from(number).ok());
}

/// Quotes a word for `sh` where it needs it.
pub fn shell_word(word: &str) -> String {
    let quoted = shlex::Quoter::new().allow_nul(true).quote(word);
    quoted.expect("only a NUL can be refused").into_owned()
}
