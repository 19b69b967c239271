//! Windows: a job object takes the session's place, and the guardian's too, since it closes with
//! the server. The system calls are in `shellproof_windows`.

mod ward;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use shellproof_windows::*;

pub use self::ward::{Estate, Lifeline, Slot, Ward};
use crate::process::Exit;

pub type Pid = u32;

pub const CAN_DETACH: bool = false;
/// What stands before a service's command line.
pub const SYSTEM_SHELL: [&str; 4] = ["cmd.exe", "/d", "/s", "/c"];

pub fn prepare_this_process() {
    keep_stdio_private();
}

pub fn signal_name(number: i32) -> String {
    format!("SIG{number}")
}

/// There are no orphans to collect.
pub struct Trees;

impl Trees {
    pub fn new() -> io::Result<Self> {
        if let Err(error) = end_descendants_with_this_process() {
            tracing::warn!(%error, "a command that starts just as the server is killed may stay");
        }
        Ok(Self)
    }

    pub fn collect_orphans(&self, _: impl FnMut(Pid)) -> bool {
        true
    }

    pub async fn after_exits(&self, _: Duration) {
        std::future::pending().await
    }
}

pub struct Tree {
    job: Job,
    pub leader: Pid,
    pub slot: &'static Slot,
}

impl Tree {
    pub fn spawn(_: &Arc<Trees>, launch: Launch, slot: &'static Slot) -> io::Result<Self> {
        Job::start(launch).map(|job| Self { leader: job.leader, job, slot })
    }

    pub async fn exited(&self) -> Exit {
        Exit::Code(self.job.exited().await.into())
    }

    pub fn exit(&self) -> Option<Exit> {
        self.job.exit().map(|code| Exit::Code(code.into()))
    }

    pub async fn members(&self) -> Vec<Member> {
        // There are too many to list, so the leader stands for them all.
        let pids = self.job.members().unwrap_or_else(|_| vec![self.leader]);
        pids.into_iter().map(|pid| Member { pid, state: State::Idle }).collect()
    }

    pub fn readers_among(&self, _: &[Member]) -> Readers {
        Readers::default()
    }

    /// Only a process on our own console could be asked, and Ctrl-C there can end the host.
    pub fn ask_to_end(&self, _: &[Member], _is_all: bool) -> impl Sized + use<> {
        self.job.terminate();
    }

    pub fn kill(&self, _: &[Member], _is_all: bool) {
        self.job.terminate();
    }

    pub fn kill_unlisted(&self) {
        self.job.terminate();
    }

    pub fn detached(&self) -> Vec<Pid> {
        Vec::new()
    }

    pub fn release(&self) {}
}

#[derive(Clone, Copy)]
pub struct Member {
    pub pid: Pid,
    pub state: State,
}

/// None is on its way out of the job, so none is waited for.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Idle,
}

/// The sweep polls.
pub struct ExitWatch;

impl ExitWatch {
    pub fn new(_: Pid) -> Self {
        Self
    }

    pub async fn wait(&self) -> bool {
        false
    }
}

/// No shell here has `> >(reader)`.
#[derive(Default)]
pub struct Readers(());

impl Readers {
    pub fn is_empty(&self) -> bool {
        true
    }

    pub fn others(&self, members: &[Member]) -> Vec<Member> {
        members.into()
    }
}

pub fn watch_for_idleness() -> impl FnMut(&[Member]) -> bool {
    |_| true
}
