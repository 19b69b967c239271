//! Starts each command in a session of its own, adopts the orphans, and lists a session.
//!
//! All of it runs on one thread, so a spawn is on record before the collector of orphans can look.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;
use std::time::Duration;

use nix::unistd::Pid;

use super::directory::Directory;
use super::family::Family;
use super::member::Member;
use super::program::find_program;
use super::slot::Slot;
use super::{WALKS, platform, sys};
use crate::process::{Environment, lock};

pub struct Launch<'a> {
    pub argv: &'a [String],
    pub env: &'a Environment,
    pub directory: &'a Directory,
    /// Without one, it reads nothing.
    pub stdin: Option<&'a OwnedFd>,
    pub output: [&'a OwnedFd; 2],
}

pub struct Trees {
    pub(super) family: Mutex<Family>,
    children: platform::Children,
    null: File,
}

impl Trees {
    pub fn new() -> io::Result<Self> {
        let children = platform::Children::adopt_orphans()?;
        Ok(Self { family: Mutex::default(), children, null: File::open("/dev/null")? })
    }

    /// Returns the leader.
    pub(super) fn spawn(&self, launch: Launch, slot: &Slot) -> io::Result<Pid> {
        let word = |word: &String| CString::new(word.as_str());
        let entry = |(name, value): (&OsString, &OsString)| {
            CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())
        };
        let Launch { argv, env, directory, stdin, output: [stdout, stderr] } = launch;
        let exec = sys::Exec {
            argv: &argv.iter().map(word).collect::<Result<Vec<_>, _>>()?,
            env: &env.iter().map(entry).collect::<Result<Vec<_>, _>>()?,
            program: &CString::new(find_program(&argv[0], env, directory)?.as_os_str().as_bytes())?,
            directory: directory.as_fd(),
            stdio: [stdin.map_or(self.null.as_fd(), AsFd::as_fd), stdout.as_fd(), stderr.as_fd()],
        };
        slot.note_pipes([stdin, Some(stdout), Some(stderr)])?;
        let leader = sys::spawn(&exec, &slot.leader)?;
        lock(&self.family).add_leader(leader);
        Ok(leader)
    }

    /// Returns false if a leader may hide more: only its own `Tree` may reap it.
    pub fn collect_orphans(&self, mut note_reaped: impl FnMut(Pid)) -> bool {
        let mut family = lock(&self.family);
        // `first_zombie` also finds what is on no list, but cannot see past a leader.
        let listed = self.children.list().unwrap_or_default();
        for child in listed.into_iter().chain(std::iter::from_fn(sys::first_zombie)) {
            if family.is_leader(child) {
                return false;
            }
            if sys::reap(child) {
                family.note_reaped(child);
                note_reaped(child);
            }
        }
        true
    }

    /// Returns `batch` after a child has exited.
    pub async fn after_exits(&self, batch: Duration) {
        self.children.after_exits(batch).await
    }

    /// The live processes in the session of `leader`.
    pub(super) async fn members(&self, leader: Pid, leader_alive: bool) -> io::Result<Vec<Member>> {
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
        if lock(&self.family).leaders() > 1 {
            tokio::task::yield_now().await;
        }
        let mut family = lock(&self.family);
        if family.listings == listings_before {
            family.file_new_orphans(&self.children)?;
        }
        Ok(family.orphans_of(leader))
    }
}
