//! The process table.
//!
//! It comes from `/proc`. Where that is missing or of another PID namespace, the table is empty
//! and the rows that need it skip.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, getpid};
use procfs_core::FromRead;
use procfs_core::process::{Schedstat, Stat, Status};

use super::{clock, trouble};

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub session: Pid,
    pub name: String,
    pub is_zombie: bool,
    pub niceness: i64,
    /// Tells this process from a later one with the same id.
    started: u64,
}

impl Process {
    pub fn find(pid: Pid) -> Option<Self> {
        let stat: Stat = parse(pid, "stat").filter(|_| table_is_ours())?;
        Some(Self {
            pid,
            parent: Pid::from_raw(stat.ppid),
            session: Pid::from_raw(stat.session),
            name: stat.comm,
            // A process whose first thread has ended shows as a zombie while its others run.
            is_zombie: matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1,
            niceness: stat.nice,
            started: stat.starttime,
        })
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

    /// As it was when the process started.
    pub fn variable(&self, name: &str) -> Option<String> {
        let environment = read(self.pid, "environ")?;
        let value = |entry: &str| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned());
        environment.split('\0').find_map(value)
    }

    /// One of its files in `/proc`.
    pub fn file(&self, name: &str) -> Option<String> {
        read(self.pid, name)
    }

    /// The device and the inode.
    pub fn stdin_identity(&self) -> Option<(u64, u64)> {
        let stdin = fs::metadata(format!("/proc/{}/fd/0", self.pid)).ok()?;
        Some((stdin.dev(), stdin.ino()))
    }

    pub fn descriptor_count(&self) -> Option<usize> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.pid));
        descriptors.inspect_err(trouble::consider).ok().map(Iterator::count)
    }

    /// How long its threads have run or queued to run. Time run alone would depend on the load.
    pub fn demand(&self) -> Option<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).ok()?.flatten();
        let of_thread = |thread: fs::DirEntry| {
            parse::<Schedstat>(
                self.pid,
                &format!("task/{}/schedstat", thread.file_name().display()),
            )
        };
        let times = threads.filter_map(of_thread).map(|it| it.sum_exec_runtime + it.run_delay);
        times.reduce(u64::saturating_add).map(Duration::from_nanos)
    }

    pub fn peak_memory(&self) -> Option<u64> {
        parse::<Status>(self.pid, "status")?.vmhwm.map(|kib| kib << 10)
    }
}

/// A process that cannot be read for want of a descriptor must not pass for one that has gone.
fn read(process: impl std::fmt::Display, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{process}/{file}")).inspect_err(trouble::consider).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn parse<T: FromRead>(process: impl std::fmt::Display, file: &str) -> Option<T> {
    T::from_read(read(process, file)?.as_bytes()).ok()
}

/// Whether an id from `/proc` names the same process in `kill`.
pub fn table_is_ours() -> bool {
    static IS_OURS: LazyLock<bool> = LazyLock::new(|| {
        let is_our_id = parse::<Stat>("self", "stat").is_some_and(|it| it.pid == getpid().as_raw());
        // `NSpid` has our id in each PID namespace, from that of `/proc` down to our own.
        let ids = parse::<Status>("self", "status").and_then(|status| status.nspid);
        is_our_id && ids.is_none_or(|ids| ids.len() == 1)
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
    let statuses = ids().filter_map(|pid| parse::<Status>(pid, "status"));
    statuses.filter(|status| status.ruid == user.as_raw()).map(|status| status.threads).sum()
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
    let mut rest = table();
    let mut found = Vec::new();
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
    let deadline = Instant::now() + clock::chore_limit();
    loop {
        let alive: Vec<Process> = list().into_iter().filter(|found| !found.is_zombie).collect();
        if alive.is_empty() || Instant::now() > deadline {
            return;
        }
        alive.iter().for_each(|process| process.signal(Signal::SIGKILL));
        std::thread::sleep(clock::poll_interval() / 4);
    }
}
