//! What Linux does better than POSIX: adopting orphans, listing descendants, and pidfds.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::fcntl::OFlag;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::{Pid, getpid};
use tokio::io::unix::AsyncFd;
use tokio::net::unix::pipe::Receiver;

use super::{Member, sys};

/// Needs no permission to read the directory, just like `cd`.
pub const DIRECTORY_HANDLE: OFlag = OFlag::O_PATH;
const WALKS: usize = 4;
const LONGEST_LIST_ENTRY: usize = "4194304 ".len();

pub fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(nix::unistd::pipe2(OFlag::O_CLOEXEC)?)
}

pub fn rename_this_process(name: &CStr) {
    let _ = prctl::set_name(name);
}

pub struct Children {
    /// The kernel's list of them, held open because every call reads it.
    list: Option<File>,
    /// SIGCHLD as a descriptor: a handler would run between every exit and its reply.
    exits: Receiver,
}

impl Children {
    /// From now on a descendant whose parent dies becomes our child, and so stays in sight.
    /// Call it before a second thread exists, so that all of them block SIGCHLD.
    pub fn adopt_orphans() -> io::Result<Self> {
        let signal = SigSet::from(Signal::SIGCHLD);
        signal.thread_block()?;
        let exits = SignalFd::with_flags(&signal, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        let list = File::open(format!("/proc/{0}/task/{0}/children", getpid())).ok();
        // Without the list we could not reap what we adopt.
        let list = list.filter(|_| prctl::set_child_subreaper(true).is_ok());
        Ok(Self { list, exits: Receiver::from_owned_fd_unchecked(exits.into())? })
    }

    /// Returns `batch` after a child has exited. While the signal is left pending, further
    /// exits wake nobody.
    pub async fn after_exits(&self, batch: Duration) {
        let _ = self.exits.readable().await;
        tokio::time::sleep(batch).await;
        while self.exits.try_read(&mut [0; size_of::<siginfo>()]).is_ok() {}
    }

    pub fn list(&self) -> io::Result<Vec<Pid>> {
        let file = self.list.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let (mut text, mut page) = (Vec::new(), [0; 4096]);
        loop {
            let length = file.read_at(&mut page, text.len() as u64)?;
            text.extend_from_slice(&page[..length]);
            // The kernel stops short only at the end, and another read would walk the list again.
            if length + LONGEST_LIST_ENTRY < page.len() {
                return Ok(pids(&String::from_utf8_lossy(&text)).collect());
            }
        }
    }
}

pub struct ExitWatch(Option<AsyncFd<OwnedFd>>);

impl ExitWatch {
    pub fn new(pid: Pid) -> Self {
        Self(sys::pidfd_open(pid).ok())
    }

    /// Waits for the exit. Without a pidfd it returns false at once, and the caller must poll.
    pub async fn wait(&self) -> bool {
        match &self.0 {
            Some(pidfd) => pidfd.readable().await.is_ok(),
            None => false,
        }
    }
}

/// The members of `session` among `roots` and their descendants.
///
/// It looks inside detached subtrees too: a member's parent may have detached after forking it.
pub fn members_below(
    session: Pid,
    roots: impl Fn() -> io::Result<Vec<Pid>>,
) -> io::Result<Vec<Member>> {
    let mut previous = Vec::new();
    // A process whose parent dies during the walk moves to a list that we have already read, so
    // "nobody" counts only when two walks agree.
    for _ in 0..WALKS {
        let (mut members, mut visited, mut queue) = (Vec::new(), Vec::new(), roots()?);
        while let Some(pid) = queue.pop() {
            visited.push(pid);
            members.extend(member_of(pid, &[session])?);
            queue.extend(children_of(pid)?);
        }
        if !members.is_empty() || visited == previous {
            return Ok(members);
        }
        previous = visited;
    }
    members_anywhere(&[session])
}

/// The members of any of `sessions`, found by reading the whole process table.
pub fn members_anywhere(sessions: &[Pid]) -> io::Result<Vec<Member>> {
    let all = numbered_entries("/proc")?;
    all.into_iter().filter_map(|pid| member_of(pid, sessions).transpose()).collect()
}

fn member_of(pid: Pid, sessions: &[Pid]) -> io::Result<Option<Member>> {
    let stat = unless_gone(fs::read(format!("/proc/{pid}/stat")))?;
    let stat = String::from_utf8_lossy(&stat);
    // The name, in parentheses, may hold anything; the fields after it are those of proc(5).
    let fields: Vec<&str> = stat.rsplit(") ").next().unwrap_or_default().split(' ').collect();
    let (Some(&state), Some(session), Some(&threads)) =
        (fields.first(), fields.get(3).and_then(|id| pids(id).next()), fields.get(17))
    else {
        return Ok(None);
    };
    // A process whose first thread has ended shows as a zombie while its other threads run.
    let alive = !matches!(state, "Z" | "X") || !matches!(threads, "0" | "1");
    let busy = matches!(state, "R" | "D");
    Ok((alive && sessions.contains(&session)).then_some(Member { pid, busy }))
}

fn children_of(pid: Pid) -> io::Result<Vec<Pid>> {
    let mut children = Vec::new();
    for thread in unless_gone(numbered_entries(&format!("/proc/{pid}/task")))? {
        let list = fs::read_to_string(format!("/proc/{pid}/task/{thread}/children"));
        children.extend(pids(&unless_gone(list)?));
    }
    Ok(children)
}

fn numbered_entries(directory: &str) -> io::Result<Vec<Pid>> {
    let names = fs::read_dir(directory)?.flatten().map(|entry| entry.file_name());
    Ok(names.filter_map(|name| pids(name.to_str()?).next()).collect())
}

fn pids(text: &str) -> impl Iterator<Item = Pid> {
    text.split_whitespace().filter_map(|word| word.parse().ok()).map(Pid::from_raw)
}

/// A process that has gone, or that `hidepid` hides, reads as empty. Other errors must surface.
fn unless_gone<T: Default>(read: io::Result<T>) -> io::Result<T> {
    read.or_else(|error| match error.raw_os_error() {
        Some(libc::ENOENT | libc::ESRCH | libc::EPERM | libc::EACCES) => Ok(T::default()),
        _ => Err(error),
    })
}
