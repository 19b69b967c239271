//! The process engine: starts each command in a session of its own, and empties that session.
//!
//! Everything here runs on one thread, so a spawn is always on record before the reaper of
//! orphans can look.

mod guardian;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod posix;
mod session;
#[allow(unsafe_code)]
mod sys;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use nix::unistd::Pid;
use tokio_util::task::TaskTracker;

pub use guardian::Guardian;
#[cfg(target_os = "linux")]
use linux as platform;
pub use platform::{DIRECTORY_HANDLE, pipe};
#[cfg(not(target_os = "linux"))]
use posix as platform;
pub use session::{Exit, Session};
pub use sys::Launch;

/// Enough for every call in flight to hold its pipes.
const DESCRIPTORS_WANTED: u64 = 4096;
/// Orphans are collected in batches, so that a busy server does not look after every exit.
const COLLECT_INTERVAL: Duration = Duration::from_millis(50);

/// Undoes what a host may have left us: blocked or ignored signals, stray descriptors, a low limit.
pub fn prepare_this_process() {
    let _ = SigSet::empty().thread_set_mask();
    sys::keep_exit_statuses();
    sys::keep_inherited_descriptors_private();
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(DESCRIPTORS_WANTED.min(hard)), hard);
    }
}

/// A live process in a command's session.
#[derive(Clone, Copy)]
struct Member {
    pid: Pid,
    /// Running or in disk wait: it may be on its way to `setsid`.
    busy: bool,
}

pub struct Engine {
    family: Mutex<Family>,
    children: platform::Children,
    guardian: Guardian,
    sessions: TaskTracker,
    /// The stdin of every command that is given none.
    pub null: File,
}

#[derive(Default)]
struct Family {
    /// Each is reaped by its own `Session`, never by the collector.
    leaders: HashSet<Pid>,
    /// Our other children, each with the count of spawns when we first saw it.
    adopted: HashMap<Pid, u64>,
    spawns: u64,
}

impl Engine {
    pub fn start(guardian: Guardian) -> io::Result<Arc<Self>> {
        let engine = Arc::new(Self {
            family: Mutex::default(),
            children: platform::Children::adopt_orphans()?,
            guardian,
            sessions: TaskTracker::new(),
            null: File::open("/dev/null")?,
        });
        engine.collect_orphans();
        let collector = engine.clone();
        tokio::spawn(async move {
            loop {
                collector.children.after_exits(COLLECT_INTERVAL).await;
                collector.collect_orphans();
            }
        });
        Ok(engine)
    }

    pub fn spawn(self: &Arc<Self>, launch: Launch) -> io::Result<Session> {
        let leader = sys::spawn(&launch)?;
        self.guardian.watch(leader);
        let mut family = self.family();
        family.leaders.insert(leader);
        family.spawns += 1;
        Ok(Session::new(self.clone(), leader, family.spawns))
    }

    /// Waits until every session has been ended by its owner, then dismisses the guardian.
    pub async fn stop(&self) {
        self.sessions.close();
        self.sessions.wait().await;
        self.collect_orphans();
        self.guardian.dismiss();
    }

    fn family(&self) -> MutexGuard<'_, Family> {
        self.family.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Our children that lead no call and were first seen at or after spawn number `since`.
    ///
    /// Earlier ones cannot descend from that spawn, so a long-lived detached tree costs later
    /// calls nothing.
    fn adopted_since(&self, since: u64) -> io::Result<Vec<Pid>> {
        let mut children = self.children.list()?;
        let Family { leaders, adopted, spawns } = &mut *self.family();
        children.retain(|pid| {
            !leaders.contains(pid) && *adopted.entry(*pid).or_insert(*spawns) >= since
        });
        Ok(children)
    }

    fn collect_orphans(&self) {
        // Listing them puts them on record.
        let _ = self.adopted_since(0);
        self.family().adopted.retain(|pid, _| !sys::reap(*pid));
    }

    /// The live processes in the session of `leader`, which was spawn number `serial`.
    fn members(&self, leader: Pid, serial: u64, leader_alive: bool) -> io::Result<Vec<Member>> {
        platform::members_below(leader, || {
            let mut roots = self.adopted_since(serial)?;
            roots.extend(leader_alive.then_some(leader));
            Ok(roots)
        })
        .or_else(|_| platform::members_anywhere(&[leader]))
    }

    fn release(&self, leader: Pid) {
        self.guardian.forget(leader);
        let mut family = self.family();
        family.leaders.remove(&leader);
        if !sys::reap(leader) {
            family.adopted.insert(leader, 0);
        }
    }
}
