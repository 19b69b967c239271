//! One command's session, from its leader's start to the death of its last member.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::os::{ExitWatch, Member, Pid, Readers, State, Tree, watch_for_idleness};
use super::{Engine, GIVE_UP, Grace, Sweep, lock};

/// How long a busy background job gets to reach `setsid` after its leader has exited.
const SETTLE: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_millis(50);

pub struct Session {
    engine: Arc<Engine>,
    pub tree: Tree,
    grace: Grace,
    swept: bool,
    _counted: TaskTrackerToken,
}

impl Session {
    pub(super) fn new(engine: Arc<Engine>, tree: Tree, grace: Grace) -> Self {
        Self { _counted: engine.sessions.token(), engine, tree, grace, swept: false }
    }

    /// Ends whatever is left in the session. `hurry` ends the wait for readers.
    pub async fn sweep(&mut self, hurry: impl Future) -> Sweep {
        // The guardian asks it now, and a second signal would cut its clean-up short.
        if lock(&self.engine.guardian).has_taken_over {
            return std::future::pending().await;
        }
        let mut sweep = Sweep { grace: self.grace.asked, ..Sweep::default() };
        let mut members = self.tree.members().await;
        if !members.is_empty() && self.tree.exit().is_some() {
            let began = Instant::now();
            // In `setsid job &` the shell often exits before the job has left the session.
            let settled = |members: &[Member]| members.iter().all(|it| it.state == State::Idle);
            members = self.poll(members, SETTLE, settled).await;
            sweep.grace = self.grace.unasked;
            let readers = self.tree.readers_among(&members);
            // The others go first, since one may hold a reader's pipe open.
            self.end(members, &readers, began, &mut sweep).await;
            if !readers.is_empty() {
                members = self.tree.members().await;
                tokio::select! {
                    _ = self.poll(members, Duration::MAX, watch_for_idleness()) => {}
                    _ = hurry => {}
                }
                members = self.tree.members().await;
                sweep.has_cut_a_reader = readers.others(&members).len() < members.len();
                self.end(members, &Readers::default(), Instant::now(), &mut sweep).await;
            }
        } else {
            self.end(members, &Readers::default(), Instant::now(), &mut sweep).await;
        }
        self.tree.kill_unlisted();
        self.swept = true;
        sweep.detached = self.tree.detached();
        sweep
    }

    /// One signal, the rest of the grace that `began`, and then SIGKILL.
    async fn end(
        &self,
        mut members: Vec<Member>,
        spared: &Readers,
        began: Instant,
        sweep: &mut Sweep,
    ) {
        let asked = spared.others(&members);
        if asked.is_empty() {
            return;
        }
        let _held_pipes = self.signal(&asked, spared.is_empty());
        let mut ended: HashSet<Pid> = asked.iter().map(|member| member.pid).collect();
        let grace = sweep.grace.saturating_sub(began.elapsed());
        members = self.poll(members, grace, |members| spared.others(members).is_empty()).await;
        // Again and again, since a member may have forked after we listed it.
        let kill_all = |members: &[Member]| {
            let stubborn = spared.others(members);
            sweep.needed_sigkill |= !stubborn.is_empty();
            ended.extend(stubborn.iter().map(|member| member.pid));
            self.tree.kill(&stubborn, spared.is_empty());
            stubborn.is_empty()
        };
        for survivor in spared.others(&self.poll(members, GIVE_UP, kill_all).await) {
            tracing::error!(pid = %survivor.pid, "a process survived SIGKILL");
            ended.remove(&survivor.pid);
            sweep.survivors.push(survivor.pid);
        }
        ended.remove(&self.tree.leader);
        sweep.others_ended += ended.len();
    }

    /// SIGTERM, or SIGINT where only that is caught. The guardian must send no second one.
    fn signal(&self, members: &[Member], is_all: bool) -> impl Sized + use<> {
        self.tree.slot.note_asked();
        self.tree.ask_to_end(members, is_all)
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
            let left = limit.saturating_sub(started.elapsed());
            let pause =
                (started.elapsed() / 4).min(LONGEST_POLL).min(left) + Duration::from_micros(1);
            // A death mostly comes sooner than the next tick of the timer.
            let watch = ExitWatch::new(members[0].pid);
            if timeout(pause, watch.wait()).await == Ok(false) {
                sleep(pause).await;
            }
            members = self.tree.members().await;
        }
        members
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if lock(&self.engine.guardian).has_taken_over {
            return;
        }
        if !self.swept {
            self.tree.kill_unlisted();
        }
        self.tree.release();
    }
}
