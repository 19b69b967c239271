//! The process table, and the sweep that leaves nothing of a run behind.
//!
//! The table comes from `/proc`. Without it, it is empty and the rows that need it skip.

use std::collections::BTreeSet;
use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::Instant;
use std::{fs, io};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getpid};

use crate::bell::lock;
use crate::timing;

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
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, fields) = stat.split_once(" (")?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = fields.split(' ').collect();
        let id = |index: usize| fields.get(index)?.parse().ok().map(Pid::from_raw);
        let (is_zombie, started) = (matches!(fields[0], "Z" | "X"), fields.get(19)?.parse().ok()?);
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
        let words = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&words).replace('\0', " ").trim_end().into()
    }

    /// Its parent, its parent's parent and so on.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Self::find(self.parent), |process| Self::find(process.parent))
    }

    pub fn descriptor_count(&self) -> Option<usize> {
        fs::read_dir(format!("/proc/{}/fd", self.pid)).ok().map(Iterator::count)
    }

    pub fn peak_memory(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        line.split_whitespace().next()?.parse::<u64>().ok().map(|kib| kib << 10)
    }
}

pub fn table() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter_map(|pid| Process::find(Pid::from_raw(pid))).collect()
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

/// Children that their owners will wait for.
static OWNED: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

pub fn spawn(command: &mut Command) -> io::Result<Child> {
    let mut owned = lock(&OWNED);
    let child = command.spawn()?;
    owned.insert(child.id());
    Ok(child)
}

pub fn reap(child: &mut Child) {
    let _ = child.wait();
    lock(&OWNED).remove(&child.id());
}

/// While this lives, orphans below the harness become its children. They end with it.
pub struct Adoption {
    /// Children from before the harness was exec'd, such as a `tee`. They are not ours to end.
    inherited: Vec<Pid>,
}

impl Adoption {
    pub fn begin() -> Self {
        let inherited = main_thread_children();
        #[cfg(target_os = "linux")]
        if inherited.is_some() && nix::sys::prctl::set_child_subreaper(true).is_ok() {
            // Promptly, as init would: to a server that polls its group, a zombie looks alive.
            std::thread::spawn(|| {
                loop {
                    std::thread::sleep(timing::poll() / 2);
                    reap_orphans();
                }
            });
        }
        Self { inherited: inherited.unwrap_or_default() }
    }
}

impl Drop for Adoption {
    fn drop(&mut self) {
        kill_all(|| {
            let below = self.inherited.iter().flat_map(|pid| descendants(*pid)).map(|p| p.pid);
            let spared: BTreeSet<Pid> = below.chain(self.inherited.iter().copied()).collect();
            // Everything that a run starts is in another session than the harness.
            let session = nix::unistd::getsid(None).ok();
            let is_ours =
                |found: &Process| !spared.contains(&found.pid) && Some(found.session) != session;
            descendants(getpid()).into_iter().filter(is_ours).collect()
        });
        reap_orphans();
    }
}

/// The kernel hands orphans to the main thread.
fn main_thread_children() -> Option<Vec<Pid>> {
    let list = fs::read_to_string(format!("/proc/{0}/task/{0}/children", getpid())).ok()?;
    Some(list.split_whitespace().filter_map(|pid| pid.parse().ok().map(Pid::from_raw)).collect())
}

fn reap_orphans() {
    let owned = lock(&OWNED);
    for pid in main_thread_children().unwrap_or_default() {
        if !owned.contains(&(pid.as_raw() as u32)) {
            let _ = waitpid(pid, Some(WaitPidFlag::WNOHANG));
        }
    }
}
