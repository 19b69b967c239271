//! The process table.
//!
//! It comes from `/proc`. Where that is missing or of another PID namespace, the table is empty
//! and the rows that need it skip.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use nix::unistd::{Pid, Uid};
use procfs_core::FromRead;
use procfs_core::process::{Schedstat, Stat, Status};

use crate::base::{regex, trouble};

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub name: String,
    pub is_zombie: bool,
    niceness: i64,
    /// Tells this process from a later one with the same id.
    started: u64,
}

impl Process {
    pub fn find(pid: Pid) -> Option<Self> {
        let stat: Stat = parse(pid, "stat").filter(|_| table_is_ours())?;
        Some(Self {
            pid,
            parent: Pid::from_raw(stat.ppid),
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

    pub fn signal(&self, signal: i32) {
        if self.is_alive() {
            super::send_signal(self.pid, signal);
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

    /// Whether it runs as the same user as `other`, and in no container or sandbox of its own.
    pub fn is_beside(&self, other: &Self) -> bool {
        let place =
            |it: &Self| (fs::read_link(format!("/proc/{}/ns/mnt", it.pid)).ok(), it.status("Uid"));
        place(self) == place(other)
    }

    /// What it passes on to its children, besides variables and descriptors. A limit's name starts
    /// with "Max".
    pub fn attributes(&self) -> BTreeMap<String, String> {
        let mut attributes = BTreeMap::new();
        attributes.extend(self.status("Umask").map(|value| ("Umask".into(), value)));
        let oom = read(self.pid, "oom_score_adj");
        attributes.extend(oom.map(|value| ("oom_score_adj".into(), value.trim().into())));
        attributes.insert("niceness".into(), self.niceness.to_string());
        let limits = read(self.pid, "limits").unwrap_or_default();
        for line in regex!(r"(?m)^(Max .+?) {2,}(\w+)").captures_iter(&limits) {
            attributes.insert(line[1].into(), line[2].into());
        }
        attributes
    }

    fn status(&self, field: &str) -> Option<String> {
        let value =
            |line: &str| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned());
        read(self.pid, "status")?.lines().find_map(value)
    }

    /// The device and the inode.
    pub fn stdin_identity(&self) -> Option<(u64, u64)> {
        fs::metadata(format!("/proc/{}/fd/0", self.pid)).ok().as_ref().map(super::files::identity)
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

fn table_is_ours() -> bool {
    static IS_OURS: LazyLock<bool> = LazyLock::new(shellproof_probe::os::table_is_ours);
    *IS_OURS
}

fn ids() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").inspect_err(trouble::consider).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
}

pub fn all_processes() -> Vec<Process> {
    ids().filter_map(Process::find).collect()
}

/// The process with this first argument that knows itself as `own_id`, in whatever namespace.
pub fn find_by_argument(argument: &str, own_id: u32) -> Option<Pid> {
    let has_argument =
        |pid: &Pid| read(pid, "cmdline").is_some_and(|it| it.split('\0').nth(1) == Some(argument));
    let has_id = |pid: &Pid| {
        let ids = Process::find(*pid).and_then(|it| it.status("NSpid")).unwrap_or_default();
        ids.split_whitespace().last() == Some(&own_id.to_string())
    };
    // It has just started, so it is likely to be among the last.
    Vec::from_iter(ids()).into_iter().rev().filter(has_argument).find(has_id)
}

/// What counts against the process limit of `user`.
pub(super) fn threads_of(user: Uid) -> u64 {
    let statuses = ids().filter_map(|pid| parse::<Status>(pid, "status"));
    statuses.filter(|status| status.ruid == user.as_raw()).map(|status| status.threads).sum()
}

pub fn is_below(process: Pid, reaper: Pid) -> bool {
    let mut ancestors = Process::find(process).into_iter().flat_map(|it| it.ancestors());
    ancestors.any(|ancestor| ancestor.pid == reaper)
}

/// `root`'s descendants, without `root`.
pub fn descendants(root: Pid) -> Vec<Process> {
    let mut rest = all_processes();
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
