//! The process table.
//!
//! It comes from `/proc`. Where that is missing or of another PID namespace, the table is empty
//! and the rows that need it skip.

use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;
use std::time::Instant;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, getpid};

use crate::{timing, trouble};

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub session: Pid,
    pub name: String,
    pub is_zombie: bool,
    /// Tells this process from a later one with the same id.
    started: u64,
}

impl Process {
    pub fn find(pid: Pid) -> Option<Self> {
        let stat = read(pid, "stat").filter(|_| table_is_ours())?;
        let (name, fields) = stat.split_once(" (")?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = fields.split(' ').collect();
        let id = |index: usize| fields.get(index)?.parse().ok().map(Pid::from_raw);
        // A process whose first thread has ended shows as a zombie while its other threads run.
        let is_zombie = matches!(fields[0], "Z" | "X") && matches!(*fields.get(17)?, "0" | "1");
        let started = fields.get(19)?.parse().ok()?;
        Some(Self { pid, parent: id(1)?, session: id(3)?, name: name.into(), is_zombie, started })
    }

    pub fn is_alive(&self) -> bool {
        Self::find(self.pid).is_some_and(|now| now.started == self.started && !now.is_zombie)
    }

    pub fn signal(&self, signal: Signal) {
        if self.is_alive() {
            let _ = kill(self.pid, signal);
        }
    }

    pub fn is_shell(&self) -> bool {
        ["sh", "ash", "dash", "bash", "zsh", "ksh", "fish"].contains(&self.name.as_str())
    }

    pub fn command_line(&self) -> String {
        read(self.pid, "cmdline").unwrap_or_default().replace('\0', " ").trim_end().into()
    }

    /// Its parent, its parent's parent and so on.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Self::find(self.parent), |process| Self::find(process.parent))
    }

    pub fn descriptor_count(&self) -> Option<usize> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.pid));
        descriptors.inspect_err(trouble::consider).ok().map(Iterator::count)
    }

    pub fn peak_memory(&self) -> Option<u64> {
        status_number(&read(self.pid, "status")?, "VmHWM:").map(|kib| kib << 10)
    }
}

/// A process that cannot be read for want of a descriptor must not pass for one that has gone.
fn read(process: impl std::fmt::Display, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{process}/{file}")).inspect_err(trouble::consider).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn status_number(status: &str, field: &str) -> Option<u64> {
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    line.split_whitespace().next()?.parse().ok()
}

/// Whether an id from `/proc` names the same process in `kill`.
pub fn table_is_ours() -> bool {
    static IS_OURS: LazyLock<bool> = LazyLock::new(|| {
        let status = read("self", "status").unwrap_or_default();
        // `NSpid` has our id in each PID namespace, from that of `/proc` down to our own.
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
        field("NSpid:").or(field("Pid:")).is_some_and(|ids| ids.trim() == getpid().to_string())
    });
    *IS_OURS
}

fn ids() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").inspect_err(trouble::consider).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
}

pub fn table() -> Vec<Process> {
    ids().filter_map(Process::find).collect()
}

/// What counts against the process limit of `user`.
pub fn threads_of(user: Uid) -> u64 {
    let statuses = ids().filter_map(|pid| read(pid, "status"));
    let theirs =
        statuses.filter(|status| status_number(status, "Uid:") == Some(user.as_raw().into()));
    theirs.filter_map(|status| status_number(&status, "Threads:")).sum()
}

/// The children of this process, which must have a single thread.
pub fn children() -> Vec<Pid> {
    match read("thread-self", "children").filter(|_| table_is_ours()) {
        Some(list) => list.split_whitespace().flat_map(str::parse).map(Pid::from_raw).collect(),
        None => table().iter().filter(|it| it.parent == getpid()).map(|it| it.pid).collect(),
    }
}

/// `root`'s descendants, without `root`.
pub fn descendants(root: Pid) -> Vec<Process> {
    let (mut rest, mut found) = (table(), Vec::new());
    let mut parents = BTreeSet::from([root]);
    while !parents.is_empty() {
        let children: Vec<_> =
            rest.extract_if(.., |other| parents.contains(&other.parent)).collect();
        parents = children.iter().map(|child| child.pid).collect();
        found.extend(children);
    }
    found
}

/// Kills what `list` finds until it finds nothing alive. Ctrl-C does not cut this short.
pub fn kill_all(list: impl Fn() -> Vec<Process>) {
    let deadline = Instant::now() + timing::promptly();
    loop {
        let alive: Vec<Process> = list().into_iter().filter(|found| !found.is_zombie).collect();
        if alive.is_empty() || Instant::now() > deadline {
            return;
        }
        alive.iter().for_each(|process| process.signal(Signal::SIGKILL));
        std::thread::sleep(timing::poll() / 4);
    }
}
