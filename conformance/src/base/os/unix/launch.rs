//! Starts a reaper, and makes the streams that its server gets.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, grantpt, posix_openpt, unlockpt};
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, posix_spawn};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use shellproof_probe::os::Socket;
use shellproof_probe::reaper;

/// Returns it, and the socket to it. `Command` could pass that only by a fork, which takes long
/// in a process with so many threads.
pub fn start_reaper(program: &Path, stdio: [File; 3]) -> io::Result<(Pid, Socket)> {
    let (ours, theirs) = Socket::pair()?;
    // Of two copies, one is not already at the place, where it would stay close-on-exec.
    let copy = theirs.try_clone()?;
    let mut actions = PosixSpawnFileActions::init()?;
    for (number, file) in (0..).zip(&stdio) {
        actions.add_dup2(file.as_raw_fd(), number)?;
    }
    actions.add_dup2(theirs.as_raw_fd().max(copy.as_raw_fd()), reaper::SOCKET)?;
    let variable = |pair: [&OsStr; 2]| CString::new(pair.join("=".as_ref()).into_encoded_bytes());
    let env = std::env::vars_os().map(|(name, value)| variable([&name, &value]));
    let env: Vec<CString> = env.collect::<Result<_, _>>()?;
    let argv = [CString::new(reaper::NAME)?];
    Ok((posix_spawn(program, &actions, &PosixSpawnAttr::init()?, &argv, &env)?, ours))
}

/// Collects a child of ours if it has ended, and says so.
pub fn has_ended(child: Pid) -> bool {
    waitpid(child, Some(WaitPidFlag::WNOHANG)) != Ok(WaitStatus::StillAlive)
}

pub fn await_end(child: Pid) {
    while waitpid(child, None) == Err(nix::Error::EINTR) {}
}

pub fn exit_status(wait_status: i32) -> ExitStatus {
    ExitStatus::from_raw(wait_status)
}

/// The end that reads, and the one that writes.
pub fn channel(is_a_socket: bool) -> io::Result<(File, File)> {
    let (reader, writer): (OwnedFd, OwnedFd) = if is_a_socket {
        Socket::pair().map(|(reader, writer)| (reader.into(), writer.into()))?
    } else {
        io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?
    };
    Ok((reader.into(), writer.into()))
}

/// A pseudo-terminal, which is there for as long as this is.
pub struct Terminal {
    _ours: PtyMaster,
    pub path: String,
}

impl Terminal {
    pub fn open() -> io::Result<Self> {
        let ours = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
        grantpt(&ours).and_then(|()| unlockpt(&ours))?;
        Ok(Self { path: super::sys::terminal_name(&ours)?, _ours: ours })
    }
}
