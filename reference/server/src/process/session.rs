//! One command's session, from its leader's start to the death of its last member.
//!
//! The unit is the session and not the process group: `set -m` and GNU `timeout` move a job to
//! a new group without meaning to detach it, while `setsid` means exactly that.

use std::collections::HashSet;
use std::sync::atomic::AtomicI32;
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::platform::ExitWatch;
use super::{Engine, Member, State, sys};

/// How long a busy background job gets to reach `setsid` after its leader has exited.
const SETTLE: Duration = Duration::from_millis(250);
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(250);
/// Another user's process, or one stuck in the kernel, must not hold the reply for ever.
const GIVE_UP: Duration = Duration::from_millis(1000);
const LONGEST_POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

pub struct Session {
    engine: Arc<Engine>,
    leader: Pid,
    /// Its entry in the guardian's table.
    slot: &'static AtomicI32,
    watch: ExitWatch,
    exit: OnceLock<Exit>,
    swept: bool,
    _counted: TaskTrackerToken,
}

impl Session {
    pub(super) fn new(engine: Arc<Engine>, leader: Pid, slot: &'static AtomicI32) -> Self {
        let _counted = engine.sessions.token();
        let watch = ExitWatch::new(leader);
        Self { engine, leader, slot, watch, exit: OnceLock::new(), swept: false, _counted }
    }

    /// Waits for the leader, but leaves it a zombie: its id names the session, and must not be
    /// reused while we still send signals.
    pub async fn exited(&self) -> Exit {
        self.watch.wait().await;
        loop {
            match self.exit() {
                Some(exit) => return exit,
                None => sleep(LONGEST_POLL).await,
            }
        }
    }

    pub fn exit(&self) -> Option<Exit> {
        let peek = || sys::peek_exit(self.leader).map(|exit| self.exit.get_or_init(|| exit));
        self.exit.get().or_else(peek).copied()
    }

    /// Ends whatever is left in the session, and counts the processes other than the leader.
    pub async fn sweep(&mut self) -> usize {
        let members = self.members().await;
        let killed = if members.is_empty() { 0 } else { self.end(members).await };
        // For whatever no listing showed.
        let _ = killpg(self.leader, Signal::SIGKILL);
        self.swept = true;
        killed
    }

    async fn end(&self, mut members: Vec<Member>) -> usize {
        if self.exit().is_some() {
            // In `setsid job &` the shell often exits before the job has left the session.
            let settled = |members: &[Member]| members.iter().all(|it| it.state == State::Idle);
            members = self.poll(members, SETTLE, settled).await;
        }
        let mut killed: HashSet<Pid> = members.iter().map(|member| member.pid).collect();
        self.signal(&members, Signal::SIGTERM);
        // A stopped process acts on SIGTERM only once it runs again.
        self.signal(&members, Signal::SIGCONT);
        members = self.poll(members, GRACE, |_| false).await;
        // Again and again, since a member may have forked after we listed it.
        let kill_all = |members: &[Member]| {
            killed.extend(members.iter().map(|member| member.pid));
            self.signal(members, Signal::SIGKILL);
            false
        };
        for survivor in self.poll(members, GIVE_UP, kill_all).await {
            tracing::error!(pid = survivor.pid.as_raw(), "a process survived SIGKILL");
            killed.remove(&survivor.pid);
        }
        killed.remove(&self.leader);
        killed.len()
    }

    async fn members(&self) -> Vec<Member> {
        let leader_alive = self.exit().is_none();
        let mut members = match self.engine.members(self.leader, leader_alive).await {
            Ok(members) => members,
            Err(error) => {
                warn_of_blindness(&error);
                // A negative id stands for a whole group, as it does in `kill`.
                let group = Pid::from_raw(-self.leader.as_raw());
                let has_jobs = !leader_alive && sys::has_live_child_in(self.leader);
                Vec::from_iter(has_jobs.then_some(Member { pid: group, state: State::Hidden }))
            }
        };
        if members.iter().any(|member| member.state == State::Hidden) {
            warn_of_blindness(&"/proc hides some");
        }
        // A dying leader drops out of the process list before its status can be read.
        if leader_alive && members.is_empty() {
            members.push(Member { pid: self.leader, state: State::Idle });
        }
        members
    }

    fn signal(&self, members: &[Member], signal: Signal) {
        if members.is_empty() {
            return;
        }
        // A signal to a group also reaches a child that is being forked right now.
        let _ = killpg(self.leader, signal);
        for member in members {
            if nix::unistd::getpgid(Some(member.pid)).is_ok_and(|group| group != self.leader) {
                let _ = kill(member.pid, signal);
            }
        }
    }

    /// Lists the members until none is left, `done` accepts them or `limit` has passed.
    async fn poll(
        &self,
        mut members: Vec<Member>,
        limit: Duration,
        mut done: impl FnMut(&[Member]) -> bool,
    ) -> Vec<Member> {
        let started = Instant::now();
        while !members.is_empty() && !done(&members) && started.elapsed() < limit {
            let pause = (started.elapsed() / 4).min(LONGEST_POLL) + Duration::from_micros(1);
            // A death mostly comes sooner than the next tick of the timer.
            let watch = ExitWatch::new(members[0].pid);
            if timeout(pause, watch.wait()).await == Ok(false) {
                sleep(pause).await;
            }
            members = self.members().await;
        }
        members
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if !self.swept {
            let _ = killpg(self.leader, Signal::SIGKILL);
        }
        self.engine.release(self.leader, self.slot);
    }
}

fn warn_of_blindness(cause: &dyn std::fmt::Display) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        tracing::warn!(%cause, "cannot list processes; a job in another process group may survive");
    });
}
