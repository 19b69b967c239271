//! The process table. What it does not tell is `None`, and the rows that need that skip.

use std::collections::BTreeMap;
use std::time::Duration;

use super::sys::{self, Listed};
use super::{Pid, launch};

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: Pid,
    /// It stays when that process has gone, and may by now be another's id.
    pub parent: Pid,
    pub name: String,
    pub is_zombie: bool,
    started: u64,
}

impl Process {
    pub fn find(pid: Pid) -> Option<Self> {
        all_processes().into_iter().find(|process| process.pid == pid)
    }

    pub fn is_alive(&self) -> bool {
        self.now().is_some()
    }

    pub fn signal(&self, signal: i32) {
        if self.is_alive() {
            super::send_signal(self.pid, signal);
        }
    }

    pub fn is_shell(&self) -> bool {
        let name = self.name.trim_end_matches(".exe");
        ["cmd", "powershell", "pwsh", "sh", "bash"].contains(&name)
    }

    /// Only the program's name.
    pub fn command_line(&self) -> String {
        self.name.clone()
    }

    /// Its parent, its parent's parent and so on.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        let mut table = all_processes();
        let mut parent_of = move |child: &Self| {
            let place = table.iter().position(|it| it.is_parent_of(child))?;
            Some(table.swap_remove(place))
        };
        std::iter::successors(parent_of(self), parent_of)
    }

    pub fn variable(&self, _name: &str) -> Option<String> {
        None
    }

    pub fn is_beside(&self, _other: &Self) -> bool {
        false
    }

    pub fn attributes(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    pub fn stdin_identity(&self) -> Option<(u64, u64)> {
        None
    }

    /// Its handles, of any kind.
    pub fn descriptor_count(&self) -> Option<usize> {
        self.now().map(|it| it.handles as usize).filter(|count| *count > 0)
    }

    /// How long its threads have run.
    pub fn demand(&self) -> Option<Duration> {
        self.now().map(|it| it.time_run)
    }

    pub fn peak_memory(&self) -> Option<u64> {
        self.now().map(|it| it.peak_memory)
    }

    fn is_parent_of(&self, child: &Self) -> bool {
        self.pid == child.parent && self.started <= child.started
    }

    fn now(&self) -> Option<Listed> {
        let is_this =
            |it: &Listed| it.pid == self.pid.as_raw() as u32 && it.started == self.started;
        sys::process_table().into_iter().find(is_this)
    }
}

/// Less the hosts of consoles, which are the system's doing and not their parents'.
pub fn all_processes() -> Vec<Process> {
    let process = |it: Listed| Process {
        pid: Pid::from_raw(it.pid as i32),
        parent: Pid::from_raw(it.parent as i32),
        name: it.name.to_lowercase(),
        is_zombie: false,
        started: it.started,
    };
    sys::process_table().into_iter().map(process).filter(|it| it.name != "conhost.exe").collect()
}

/// The table has no arguments, so a probe that comes over TCP is never found.
pub fn find_by_argument(_argument: &str, _own_id: u32) -> Option<Pid> {
    None
}

/// `root`'s descendants, without `root`.
pub fn descendants(root: Pid) -> Vec<Process> {
    let (mut rest, in_its_job) = (all_processes(), launch::below(root));
    let mut found = Vec::from_iter(rest.extract_if(.., |it| in_its_job.contains(&it.pid)));
    let mut parents = Vec::from_iter(rest.extract_if(.., |it| it.pid == root));
    while let Some(parent) = parents.pop() {
        let children = Vec::from_iter(rest.extract_if(.., |it| parent.is_parent_of(it)));
        parents.extend(children.iter().cloned());
        found.extend(children);
    }
    found
}
