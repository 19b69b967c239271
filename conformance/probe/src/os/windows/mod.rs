//! What a script's steps come to on Windows. A row that is about signals needs POSIX. In any other,
//! there is no signal to ignore or to catch, and a death by one is an exit that reads as it would.

mod facts;
mod socket;
#[allow(unsafe_code)]
mod sys;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

pub(crate) use self::facts::gather_facts;
use self::signal::*;
pub(crate) use self::socket::FolderLine;
pub use self::socket::{Listener, Socket};
pub use self::sys::keep_stdio_private;
use crate::Stream;

/// Linux's numbers, by which scripts name them.
pub mod signal {
    pub const SIGHUP: i32 = 1;
    pub const SIGINT: i32 = 2;
    pub const SIGKILL: i32 = 9;
    pub const SIGSEGV: i32 = 11;
    pub const SIGPIPE: i32 = 13;
    pub const SIGTERM: i32 = 15;
    pub const SIGCHLD: i32 = 17;
    pub const SIGCONT: i32 = 18;
    pub const SIGSTOP: i32 = 19;
}

pub const NULL_DEVICE: &str = "NUL";
pub const PROBE_NAME: &str = "shellproof-probe.exe";

/// A process cannot leave its job, but its parent can ask to start it outside, which a job may refuse.
pub(crate) fn start_child(command: &mut Command, will_detach: bool) -> io::Result<Child> {
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
    const CREATE_BREAKAWAY_FROM_JOB: u32 = 0x0100_0000;
    keep_stdio_private();
    if !will_detach {
        return command.spawn();
    }
    match command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_BREAKAWAY_FROM_JOB).spawn() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            command.creation_flags(CREATE_NEW_PROCESS_GROUP).spawn()
        }
        started => started,
    }
}

/// `start_child` has done what can be done.
pub(crate) fn leave_session() -> io::Result<()> {
    Ok(())
}

/// A job holds its processes in whatever group they are.
pub(crate) fn leave_group() -> io::Result<()> {
    Ok(())
}

pub(crate) fn terminate_own_group() -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// Ends as a crash does, or as `taskkill /f` has it.
pub(crate) fn suffer(signal: i32) -> io::Result<()> {
    const ACCESS_VIOLATION: u32 = 0xC000_0005;
    match signal {
        SIGSTOP => Err(ErrorKind::Unsupported.into()),
        SIGSEGV => std::process::exit(ACCESS_VIOLATION as i32),
        _ => std::process::exit(1),
    }
}

pub(crate) fn ignore(_signal: i32) {}

pub(crate) fn restore_default(_signal: i32) {}

pub(crate) fn exit_cleanly_on(_signal: i32) {}

pub(crate) fn catch(_signal: i32) {}

pub(crate) fn has_caught(_signal: i32) -> bool {
    false
}

pub(crate) fn continue_on_input<T>(_socket: &T) {}

pub(crate) fn read_stdin(block: &mut [u8]) -> io::Result<usize> {
    sys::standard(0).read(block)
}

pub(crate) fn write(stream: Stream, bytes: &[u8]) -> io::Result<usize> {
    sys::standard(stream.descriptor()).write(bytes)
}

/// A writer cannot ask that here, so the reader gets a moment.
pub(crate) fn has_unread_output(_stream: Stream) -> bool {
    std::thread::sleep(Duration::from_millis(30));
    false
}

pub(crate) fn is_nonblocking(_descriptor: i32) -> bool {
    false
}

pub(crate) fn path_of(stream: Stream) -> String {
    format!("/dev/{stream}")
}

pub(crate) fn widen_stdout() {}

pub(crate) fn leave_stdio() -> io::Result<()> {
    (0..3).try_for_each(|descriptor| {
        sys::replace_standard(descriptor, File::options().read(true).write(true).open(NULL_DEVICE)?)
    })
}

/// The harness holds each server in a job object, and needs no process for that.
pub(crate) fn serve_as_reaper() -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}
