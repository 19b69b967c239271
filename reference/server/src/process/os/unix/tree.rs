//! One command's processes: its session.
//!
//! The unit is the session and not the process group: `set -m` and GNU `timeout` move a job to
//! a new group without meaning to detach it, while `setsid` means exactly that.

use std::io;
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::member::{Member, State};
use super::platform::ExitWatch;
use super::readers::Readers;
use super::slot::Slot;
use super::trees::{Launch, Trees};
use super::{signals, sys};
use crate::process::{Exit, lock};

const EXIT_POLL: Duration = Duration::from_millis(10);

pub struct Tree {
    trees: Arc<Trees>,
    pub leader: Pid,
    /// Its entry in the guardian's table.
    pub slot: &'static Slot,
    watch: ExitWatch,
    exit: OnceLock<Exit>,
}

impl Tree {
    pub fn spawn(trees: &Arc<Trees>, launch: Launch, slot: &'static Slot) -> io::Result<Self> {
        let leader = trees.spawn(launch, slot)?;
        let watch = ExitWatch::new(leader);
        Ok(Self { trees: trees.clone(), leader, slot, watch, exit: OnceLock::new() })
    }

    /// Waits for the leader, but leaves it a zombie: its id names the session, and must not be
    /// reused while we still send signals.
    pub async fn exited(&self) -> Exit {
        self.watch.wait().await;
        loop {
            match self.exit() {
                Some(exit) => return exit,
                None => tokio::time::sleep(EXIT_POLL).await,
            }
        }
    }

    pub fn exit(&self) -> Option<Exit> {
        let peek = || sys::peek_exit(self.leader).map(|exit| self.exit.get_or_init(|| exit));
        self.exit.get().or_else(peek).copied()
    }

    pub async fn members(&self) -> Vec<Member> {
        let leader_alive = self.exit().is_none();
        let mut members = match self.trees.members(self.leader, leader_alive).await {
            Ok(members) => members,
            Err(error) => {
                warn_of_blindness(&error);
                let has_jobs = !leader_alive && sys::has_live_child_in(self.leader);
                Vec::from_iter(has_jobs.then_some(Member::group_of(self.leader)))
            }
        };
        if members.iter().any(|member| member.state == State::Hidden) {
            warn_of_blindness(&"/proc hides some");
        }
        // A dying leader drops out of the process list before its status can be read.
        if leader_alive && members.is_empty() {
            members.push(Member::bare(self.leader, State::Idle));
        }
        members
    }

    pub fn readers_among(&self, members: &[Member]) -> Readers {
        Readers::among(members, self.slot.stdio()[0])
    }

    /// Keep what it returns while they clean up. `is_all` says that no member is to be spared.
    pub fn ask_to_end(&self, members: &[Member], is_all: bool) -> impl Sized + use<> {
        let held = signals::hold_pipes(members, self.slot.stdio());
        signals::ask_to_end(members, is_all.then_some(self.leader));
        held
    }

    pub fn kill(&self, members: &[Member], is_all: bool) {
        signals::send(Signal::SIGKILL, members, is_all.then_some(self.leader));
    }

    pub fn kill_unlisted(&self) {
        let _ = killpg(self.leader, Signal::SIGKILL);
    }

    /// The live processes that have left it.
    pub fn detached(&self) -> Vec<Pid> {
        lock(&self.trees.family).detached_from(self.leader)
    }

    /// From now on its ids may be another's.
    pub fn release(&self) {
        self.slot.free();
        lock(&self.trees.family).remove_leader(self.leader);
        sys::reap(self.leader);
    }
}

fn warn_of_blindness(cause: &dyn std::fmt::Display) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        tracing::warn!(%cause, "cannot list processes; a job in another process group may survive");
    });
}
