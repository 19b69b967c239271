//! The portable way to do what `linux` does: slower, since it asks `ps` about every process.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Command;
use std::time::Duration;

use nix::fcntl::OFlag;
use nix::unistd::{Pid, getsid};

use super::member::{Member, State};

pub const DIRECTORY_HANDLE: OFlag = OFlag::O_RDONLY;

pub fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

pub fn rename_this_process(_name: &std::ffi::CStr) {}

/// Orphans go to init here, so there are none to list.
pub struct Children;

impl Children {
    pub fn adopt_orphans() -> io::Result<Self> {
        Ok(Self)
    }

    /// Only the guardian's exit is of interest, and that is rare.
    pub async fn after_exits(&self, batch: Duration) {
        tokio::time::sleep(20 * batch).await
    }

    pub fn list(&self) -> io::Result<Vec<Pid>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// There is nothing to wait on, so callers poll.
pub struct ExitWatch;

impl ExitWatch {
    pub fn new(_pid: Pid) -> Self {
        Self
    }

    pub async fn wait(&self) -> bool {
        false
    }
}

pub fn with_descendants(_roots: Vec<Pid>) -> io::Result<Vec<Pid>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn members_among(_processes: &[Pid], _sessions: &[Pid]) -> io::Result<Vec<Member>> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Neither a process's handlers nor its descriptors can be seen here. So all get SIGTERM, and none
/// is taken for a reader.
pub fn program_name(_pid: Pid) -> Option<String> {
    None
}

pub fn pipe_at(_pid: Pid, _fd: u8) -> Option<u64> {
    None
}

pub fn unread_stdin(_pid: Pid) -> Option<usize> {
    None
}

pub fn reopen_pipe(_pid: Pid, _inode: u64) -> Option<std::fs::File> {
    None
}

pub fn enlarge_pipe(_pipe: &std::fs::File) {}

pub fn members_anywhere(sessions: &[Pid]) -> io::Result<Vec<Member>> {
    let table = Command::new("/bin/ps").args(["-A", "-o", "pid=", "-o", "state="]).output()?;
    let member = |row: &str| {
        let (pid, state) = row.trim().split_once(' ')?;
        let pid = Pid::from_raw(pid.parse().ok()?);
        let state = state.trim();
        let inside = !state.starts_with('Z') && sessions.contains(&getsid(Some(pid)).ok()?);
        let state = if state.starts_with(['R', 'U', 'D']) { State::Busy } else { State::Idle };
        inside.then_some(Member::bare(pid, state))
    };
    Ok(String::from_utf8_lossy(&table.stdout).lines().filter_map(member).collect())
}
