//! The process engine: starts each command in a session of its own, and empties that session.
//!
//! Everything here runs on one thread, so a spawn is always on record before the reaper of
//! orphans can look.

mod family;
mod guardian;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod posix;
mod session;
#[allow(unsafe_code)]
mod sys;

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tokio_util::task::TaskTracker;

use family::Family;
pub use guardian::Guardian;
#[cfg(target_os = "linux")]
use linux as platform;
pub use platform::{DIRECTORY_HANDLE, pipe};
#[cfg(not(target_os = "linux"))]
use posix as platform;
pub use session::{Exit, Session};
pub use sys::Launch;

/// The only signals that we handle.
pub const SHUTDOWN_SIGNALS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];
/// Enough for every call in flight to hold its pipes.
const DESCRIPTORS_WANTED: u64 = 4096;
/// Orphans are collected in batches, so that a busy server does not look after every exit.
const COLLECT_INTERVAL: Duration = Duration::from_millis(50);
/// How often to look at a tree that keeps changing.
const WALKS: usize = 4;

/// Undoes what a host may have left us: blocked or ignored signals, stray descriptors, a low limit.
/// Call it before a second thread exists, so that all of them get its signal mask.
pub fn prepare_this_process() {
    // Blocking a signal spares us as well as ignoring it, and one call undoes it for a command.
    let mut blocked = sys::stop_ignoring_signals();
    blocked.add(Signal::SIGCHLD);
    // A limit on file sizes must cost a saved file, and not the server.
    blocked.add(Signal::SIGXFSZ);
    SHUTDOWN_SIGNALS.into_iter().for_each(|signal| blocked.remove(signal));
    let _ = blocked.thread_set_mask();
    sys::keep_inherited_descriptors_private();
    shellproof_common::startup::raise_descriptor_limit(DESCRIPTORS_WANTED);
}

/// A live process in a command's session.
#[derive(Clone, Copy)]
struct Member {
    pid: Pid,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    /// Running or in disk wait: it may be on its way to `setsid`.
    Busy,
    /// `/proc` does not show it, so it may be either.
    Hidden,
}

pub struct Engine {
    family: Mutex<Family>,
    children: platform::Children,
    guardian: Mutex<Guardian>,
    sessions: TaskTracker,
    /// The stdin of every command that is given none.
    pub null: File,
}

impl Engine {
    pub fn start(guardian: Guardian) -> io::Result<Arc<Self>> {
        let engine = Arc::new(Self {
            family: Mutex::default(),
            children: platform::Children::adopt_orphans()?,
            guardian: Mutex::new(guardian),
            sessions: TaskTracker::new(),
            null: File::open("/dev/null")?,
        });
        tokio::spawn(engine.clone().keep_collecting());
        Ok(engine)
    }

    pub fn spawn(self: &Arc<Self>, launch: Launch) -> io::Result<Session> {
        let slot = lock(&self.guardian).free_slot()?;
        let leader = sys::spawn(&launch, slot)?;
        lock(&self.family).add_leader(leader);
        Ok(Session::new(self.clone(), leader, slot))
    }

    /// Waits until every session has been ended by its owner, then dismisses the guardian.
    pub async fn stop(&self) {
        self.sessions.close();
        self.sessions.wait().await;
        self.collect_orphans();
        lock(&self.guardian).dismiss();
    }

    async fn keep_collecting(self: Arc<Self>) {
        while !self.sessions.is_closed() {
            let all_collected = self.collect_orphans();
            let is_guarded = lock(&self.guardian).keep_running().is_ok();
            if all_collected && is_guarded {
                self.children.after_exits(COLLECT_INTERVAL).await;
            } else {
                tokio::time::sleep(COLLECT_INTERVAL).await;
            }
        }
    }

    /// Returns false if a leader may hide more: only its own `Session` may reap it.
    fn collect_orphans(&self) -> bool {
        let mut family = lock(&self.family);
        // `first_zombie` also finds what is on no list, but cannot see past a leader.
        let listed = self.children.list().unwrap_or_default();
        for child in listed.into_iter().chain(std::iter::from_fn(sys::first_zombie)) {
            if family.is_leader(child) {
                return false;
            }
            if sys::reap(child) {
                family.note_reaped(child);
                lock(&self.guardian).note_reaped(child);
            }
        }
        true
    }

    /// The live processes in the session of `leader`.
    async fn members(&self, leader: Pid, leader_alive: bool) -> io::Result<Vec<Member>> {
        let mut previous = Vec::new();
        // A process whose parent dies during the walk moves to a list that we have already read, so
        // "nobody" counts only when two walks agree.
        for _ in 0..WALKS {
            let Ok(mut roots) = self.orphans_of(leader).await else { break };
            roots.extend(leader_alive.then_some(leader));
            let visited = platform::with_descendants(roots)?;
            let members = platform::members_among(&visited, &[leader])?;
            if !members.is_empty() || visited == previous {
                return Ok(members);
            }
            previous = visited;
        }
        platform::members_anywhere(&[leader])
    }

    /// Sweeps that ask together share one listing, which is slow when we have many children.
    async fn orphans_of(&self, leader: Pid) -> io::Result<Vec<Pid>> {
        let listings_before = lock(&self.family).listings;
        if self.sessions.len() > 1 {
            tokio::task::yield_now().await;
        }
        let mut family = lock(&self.family);
        if family.listings == listings_before {
            family.file_new_orphans(&self.children)?;
        }
        Ok(family.orphans_of(leader))
    }

    fn release(&self, leader: Pid, slot: &AtomicI32) {
        slot.store(guardian::FREE, SeqCst);
        lock(&self.family).remove_leader(leader);
        sys::reap(leader);
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
