//! What a script's steps come to on Unix.

mod facts;
mod folder_line;
mod numbers;
mod reaper;
#[allow(unsafe_code)]
mod sys;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
pub use std::os::unix::net::UnixStream as Socket;
use std::process::{Child, Command};

pub(crate) use self::facts::gather_facts;
pub(crate) use self::folder_line::FolderLine;
use self::numbers::*;
pub(crate) use self::reaper::serve_as_reaper;
pub use self::reaper::table_is_ours;
pub(crate) use self::sys::exit_cleanly_on;
use self::sys::succeeded;
pub use self::sys::{catch, has_caught, ignore, restore_default, was_ignored_at_start};
use crate::Stream;

pub mod signal {
    pub use super::numbers::{
        SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGQUIT, SIGSEGV, SIGSTOP, SIGTERM,
        SIGXFSZ,
    };
}

pub const NULL_DEVICE: &str = "/dev/null";
pub const PROBE_NAME: &str = "shellproof-probe";

/// One that detaches does so by itself.
pub(crate) fn start_child(command: &mut Command, _will_detach: bool) -> io::Result<Child> {
    command.spawn()
}

/// The descriptors above 2 that are open.
fn extra_descriptors() -> Vec<RawFd> {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let listed: Vec<RawFd> =
        entries.filter_map(|fd| fd.file_name().to_str()?.parse().ok()).collect();
    // The listing's own descriptor is closed by now.
    listed.into_iter().filter(|fd| *fd > 2 && sys::control(*fd, F_GETFD, 0) != -1).collect()
}

/// Keeps what a CI runner leaked to us from reaching the server, and being blamed on it.
pub fn keep_inherited_descriptors_private() {
    extra_descriptors().into_iter().for_each(|fd| _ = sys::control(fd, F_SETFD, FD_CLOEXEC));
}

pub(crate) fn is_nonblocking(fd: RawFd) -> bool {
    matches!(sys::control(fd, F_GETFL, 0), flags @ 0.. if flags & O_NONBLOCK != 0)
}

/// Waits out a stream that is set not to block.
fn patiently(
    fd: RawFd,
    event: i32,
    mut io: impl FnMut(&File) -> io::Result<usize>,
) -> io::Result<usize> {
    loop {
        match io(&sys::standard(fd)) {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                sys::await_ready([fd], event, -1);
            }
            done => return done,
        }
    }
}

pub(crate) fn read_stdin(block: &mut [u8]) -> io::Result<usize> {
    patiently(0, POLLIN, |mut stdin| stdin.read(block))
}

pub(crate) fn write(stream: Stream, bytes: &[u8]) -> io::Result<usize> {
    patiently(stream.descriptor(), POLLOUT, |mut file| file.write(bytes))
}

pub(crate) fn has_unread_output(stream: Stream) -> bool {
    sys::has_unread_output(stream.descriptor())
}

pub(crate) fn path_of(stream: Stream) -> String {
    format!("/dev/{stream}")
}

pub(crate) fn widen_stdout() {
    const F_SETPIPE_SZ: i32 = 1031;
    if cfg!(target_os = "linux") {
        sys::control(1, F_SETPIPE_SZ, 1 << 20);
    }
}

pub(crate) fn leave_stdio() -> io::Result<()> {
    sys::replace_stdio(File::options().read(true).write(true).open(NULL_DEVICE)?.as_raw_fd())
}

/// Has the kernel continue a stopped process when there is news on `socket`, such as a hang-up.
pub(crate) fn continue_on_input(socket: &impl AsRawFd) {
    const F_SETSIG: i32 = 10;
    if cfg!(target_os = "linux") {
        sys::control(socket.as_raw_fd(), F_SETOWN, std::process::id() as i32);
        sys::control(socket.as_raw_fd(), F_SETSIG, SIGCONT);
        sys::control(socket.as_raw_fd(), F_SETFL, O_ASYNC);
    }
}

/// Sends itself `signal` with its default effect, and leaves no core file.
pub(crate) fn suffer(signal: i32) -> io::Result<()> {
    succeeded(sys::setrlimit(RLIMIT_CORE, &[0, 0]))?;
    restore_default(signal);
    sys::unblock_all();
    succeeded(sys::raise(signal))
}

pub(crate) fn leave_session() -> io::Result<()> {
    succeeded(sys::setsid())
}

pub(crate) fn leave_group() -> io::Result<()> {
    succeeded(sys::setpgid(0, 0))
}

pub(crate) fn terminate_own_group() -> io::Result<()> {
    succeeded(sys::kill(0, SIGTERM))
}
