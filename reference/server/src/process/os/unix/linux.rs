//! What Linux does better than POSIX: adopting orphans, listing descendants, and pidfds.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::{Pid, getpid, getsid};
use tokio::io::unix::AsyncFd;
use tokio::net::unix::pipe::Receiver;

use super::member::{Member, SignalMask, State};
use super::sys;

/// Needs no permission to read the directory, just like `cd`.
pub const DIRECTORY_HANDLE: OFlag = OFlag::O_PATH;
const LONGEST_LIST_ENTRY: usize = "4194304 ".len();

pub fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(nix::unistd::pipe2(OFlag::O_CLOEXEC)?)
}

pub fn rename_this_process(name: &CStr) {
    let _ = prctl::set_name(name);
}

pub struct Children {
    /// The main thread's children, held open because every call reads them. The kernel gives
    /// orphans to that thread, and we start commands from another, so the list stays short.
    list: Option<File>,
    /// SIGCHLD as a descriptor: a handler would run between every exit and its reply.
    exits: Receiver,
}

impl Children {
    /// From now on a descendant whose parent dies becomes our child, and so stays in sight.
    pub fn adopt_orphans() -> io::Result<Self> {
        let signal = SigSet::from(Signal::SIGCHLD);
        let exits = SignalFd::with_flags(&signal, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        let adopts = prctl::set_child_subreaper(true).is_ok();
        let list = check_proc()
            .and_then(|()| File::open(format!("/proc/self/task/{}/children", getpid())));
        let list = list.ok().filter(|_| adopts);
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
        let mut text = Vec::new();
        let mut page = [0; 4096];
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

/// Fails unless `/proc` is there, and gives processes the ids by which we know them.
fn check_proc() -> io::Result<()> {
    let status = unless_gone(fs::read("/proc/self/status"))?;
    let status = String::from_utf8_lossy(&status);
    // `NSpid` has our id in each PID namespace, from that of `/proc` down to our own.
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
    let ids = field("NSpid:").or_else(|| field("Pid:")).unwrap_or_default();
    if !pids(ids).eq([getpid()]) {
        return Err(io::Error::other("/proc is empty, or that of another PID namespace"));
    }
    Ok(())
}

/// It looks inside detached subtrees too: a member's parent may have detached after forking it.
pub fn with_descendants(mut queue: Vec<Pid>) -> io::Result<Vec<Pid>> {
    let mut visited = Vec::new();
    while let Some(pid) = queue.pop() {
        visited.push(pid);
        queue.extend(children_of(pid)?);
    }
    visited.sort();
    Ok(visited)
}

/// The members of any of `sessions`, found by reading the whole process table.
pub fn members_anywhere(sessions: &[Pid]) -> io::Result<Vec<Member>> {
    check_proc()?;
    members_among(&numbered_entries("/proc")?, sessions)
}

pub fn members_among(processes: &[Pid], sessions: &[Pid]) -> io::Result<Vec<Member>> {
    let is_inside = |pid: Pid| getsid(Some(pid)).is_ok_and(|session| sessions.contains(&session));
    let mut members = Vec::new();
    for &pid in processes.iter().filter(|pid| is_inside(**pid)) {
        let stat = unless_gone(fs::read(format!("/proc/{pid}/stat")))?;
        let stat = String::from_utf8_lossy(&stat);
        // The name, in parentheses, may hold anything; the fields after it are those of proc(5).
        let fields: Vec<&str> = stat.rsplit(") ").next().unwrap_or_default().split(' ').collect();
        let state = match (fields[0], fields.get(17).copied()) {
            (_, None) if sys::peek_exit(pid).is_none() => State::Hidden,
            // A process whose first thread has ended shows as a zombie while its other threads run.
            (_, None) | ("Z" | "X", Some("0" | "1")) => continue,
            ("R" | "D", _) => State::Busy,
            _ => State::Idle,
        };
        // It may have gone since we asked, or have detached and must be left alone.
        if is_inside(pid) {
            let field = |index: usize| fields.get(index).copied().unwrap_or_default();
            let number = |index| field(index).parse::<u64>().unwrap_or_default();
            let (parent, ticks) = (pids(field(1)).next(), (11..=14).map(number).sum());
            let [ignored, caught] = [30, 31].map(number).map(SignalMask);
            members.push(Member { pid, state, parent, ignored, caught, ticks });
        }
    }
    Ok(members)
}

/// For a script, that of its interpreter.
pub fn program_name(pid: Pid) -> Option<String> {
    Some(fs::read_link(format!("/proc/{pid}/exe")).ok()?.file_name()?.to_string_lossy().into())
}

/// The inode behind one of the process's descriptors, if that is a pipe.
pub fn pipe_at(pid: Pid, fd: u8) -> Option<u64> {
    pipe_behind(format!("/proc/{pid}/fd/{fd}").as_ref())
}

pub fn unread_stdin(pid: Pid) -> Option<usize> {
    sys::bytes_in_pipe(&reopen_pipe(pid, pipe_at(pid, 0)?)?).ok()
}

/// A new reading end, which never blocks, of a pipe that the process holds.
pub fn reopen_pipe(pid: Pid, inode: u64) -> Option<File> {
    let mut links = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().map(|it| it.path());
    let link = links.find(|link| pipe_behind(link) == Some(inode))?;
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(link).ok()
}

/// To the most that needs no privileges.
pub fn enlarge_pipe(pipe: &File) {
    let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(1 << 20));
}

fn pipe_behind(link: &Path) -> Option<u64> {
    fs::read_link(link).ok()?.to_str()?.strip_prefix("pipe:[")?.strip_suffix(']')?.parse().ok()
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
