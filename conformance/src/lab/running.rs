//! A command as a value, from its request to its end.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::ran::{PLAIN_CALLS, never_ran};
use crate::adapter::{Operation, Outcome, OwnedId, Parts, Variables, plain};
use crate::base::os::Process;
use crate::contract::{Basis, Checked, Kind, OfKind, Rows, Stop, timing, undecided};
use crate::driver::{Ending, Pending};
use crate::server::no_reply_to;
use crate::witness::{Probe, SavedScript, Tree};

const NO_REPLY_AT_EXIT: Rows =
    &["reaping/held-pipe", "detach/does-not-pin", "reaping/on-return", "job/status"];
pub const NO_REPLY_AT_TIMEOUT: Rows =
    &["timeout/fires", "reaping/on-timeout", "detach/does-not-pin"];

/// The contract sets no rate, so this is no breach.
pub fn too_slow(waited: Duration) -> Stop {
    Basis::Lateness.blocked(
        &[],
        format!(
            "the server is still taking the output after {waited:?}\nhint: allow more with \
             --time-scale 3"
        ),
    )
}

/// A command that has been asked for, and may never start.
#[derive(Clone)]
pub struct Sent {
    pub(super) pending: Pending,
    pub(super) script: SavedScript,
    /// The names of the processes that will come to rest.
    pub(super) resting: Vec<String>,
    pub(super) timeout: Option<Duration>,
}

/// A command whose processes the witness has seen alive and at rest.
pub struct Running {
    sent: Sent,
    pub leader: Probe,
}

impl Sent {
    pub fn sent_at(&self) -> Instant {
        self.pending.sent_at()
    }

    pub fn leader(&self) -> Option<Probe> {
        self.script.leader()
    }

    /// Every process of the command that the witness has heard from so far.
    pub fn tree(&self) -> Tree {
        self.script.tree()
    }

    pub fn has_answered(&self) -> bool {
        self.pending.has_ended()
    }

    pub fn answers_within(&self, limit: Duration) -> bool {
        self.script.notifier().holds_within(limit, || self.has_answered())
    }

    /// Waits until the command has started, or never will.
    pub fn await_leader(&self, limit: Duration) {
        self.script
            .notifier()
            .holds_within(limit, || self.leader().is_some() || self.has_answered());
    }

    /// For inference, which tries calls about a command before it knows what they do.
    pub fn ask(&self, operation: &Operation, variables: &Variables) -> Checked<Parts> {
        self.pending.ask(operation, variables)
    }

    pub fn script_name(&self) -> String {
        self.script.to_string()
    }

    /// What `{handle}` stands for.
    pub fn name(&self) -> Option<Value> {
        self.id("handle").map(|id| id.value().clone())
    }

    pub fn id(&self, placeholder: &str) -> Option<OwnedId> {
        self.pending.variables().id(placeholder).cloned()
    }

    /// How long after a cancellation the tree may still be getting its SIGKILL.
    pub fn cancel_grace(&self) -> Duration {
        self.pending.cancel_grace()
    }

    /// Does nothing where no tool closes a session.
    pub fn close_session(&self) -> Checked {
        self.pending.close_session()
    }

    /// In whichever way this tool takes a cancellation.
    pub fn cancel(&self) {
        self.pending.cancel();
    }

    /// Waits up to `limit` for the processes to rest. `None` means that they are still to come.
    pub fn await_start(&self, limit: Duration) -> Checked<Option<Running>> {
        let notifier = self.script.notifier();
        if !notifier.holds_within(limit, || self.at_rest().is_some() || self.has_answered()) {
            return Ok(None);
        }
        // A server that answers at once, and runs the command later, is judged like any other.
        match notifier.within(timing::settle_time(), || self.at_rest()) {
            Some(leader) => Ok(Some(Running { sent: self.clone(), leader })),
            None if self.leader().is_some() => {
                let outcome = self.finish()?;
                let basis = if outcome.timed_out { Basis::Lateness } else { Basis::Fact };
                let observed = format!("the call ended before its processes were ready: {outcome}");
                Err(basis.blocked(&["timeout/not-early"], observed))
            }
            None => Err(never_ran(&self.finish()?)),
        }
    }

    pub fn started(&self) -> Checked<Running> {
        let waited = timing::patience();
        let observed = format!("the command was not ready within {waited:?}");
        self.await_start(waited)?.ok_or(Basis::Silence.blocked(&["exec/concurrent"], observed))
    }

    /// The final reply, if it comes by `deadline`.
    pub fn reply_until(&self, deadline: Instant) -> Option<Ending> {
        self.pending.ending_until(deadline)
    }

    /// The outcome of a command that has no reason to take long.
    pub fn finish(&self) -> Checked<Outcome> {
        let patience =
            if self.script.is_hurried() { timing::promptly() } else { timing::patience() };
        for _ in 0..3 {
            if let Some(reply) = self.reply_until(Instant::now() + patience) {
                return reply.outcome();
            }
            if !self.leader().is_some_and(|leader| leader.is_writing()) {
                return Err(no_reply_to("the call", patience));
            }
        }
        Err(too_slow(patience * 3))
    }

    /// The leader, once every process that comes to rest has done so.
    pub(super) fn at_rest(&self) -> Option<Probe> {
        let tree = self.tree();
        let rests = |name: &String| tree.iter().any(|it| it.name == *name && it.rests() > 0);
        self.leader().filter(|_| self.resting.iter().all(rests))
    }
}

impl Running {
    /// Whether `id` is the process id of its leader, or of a shell above that.
    pub fn has_the_pid(&self, id: &Value) -> bool {
        let leader = self.leader.pid.and_then(Process::find);
        let mut lineage = leader.into_iter().flat_map(|it| it.ancestors().take(3).chain([it]));
        lineage.any(|process| process.pid.to_string() == plain(id))
    }

    /// Lets the leader go on to its next rest.
    pub fn advance(&self) -> Checked {
        let before = self.leader.rests();
        self.leader.go_on(0);
        let has_moved = || self.leader.rests() > before || self.leader.ended().is_some();
        self.script.notifier().holds_within(timing::patience(), has_moved);
        if self.leader.rests() > before {
            return Ok(());
        }
        let basis = if self.leader.ended().is_some() { Basis::Fact } else { Basis::Lateness };
        Err(basis.blocked(&["job/unread-output"], "the command did not get to its next step"))
    }

    /// Lets the leader exit, and requires a prompt reply.
    pub fn release(&self) -> Checked<Outcome> {
        let released = Instant::now();
        self.leader.go_on(0);
        self.finish_within(timing::promptly(), "the command's exit", released, Kind::NoReplyAtExit)
    }

    /// Lets the leader exit, for a row that leaves the reply's delay and contents to others.
    pub fn let_end(&self) -> Checked {
        self.leader.go_on(0);
        self.ends_by(Instant::now(), "a command's exit", NO_REPLY_AT_EXIT)
    }

    /// Waits for the call's timeout, in the same way.
    pub fn let_expire(&self) -> Checked {
        let deadline = self.leader.started + self.timeout.unwrap_or_default();
        self.ends_by(deadline, "a timeout", NO_REPLY_AT_TIMEOUT)
    }

    fn ends_by(&self, event_at: Instant, event: &str, asked_by: Rows) -> Checked {
        match self.reply_until(event_at + timing::patience()) {
            Some(reply) => reply.outcome().map(drop).map_err(|it| it.unless_failed(PLAIN_CALLS)),
            None => Err(no_reply_to(event, timing::patience()).unless_failed(asked_by)),
        }
    }

    /// Waits for the call's timeout, and requires a reply within the grace.
    pub fn expire(&self) -> Checked<Outcome> {
        self.expire_after(self.timeout.ok_or_else(|| undecided("the call was given no timeout"))?)
    }

    /// As `expire`, for a timeout that the server applies unasked.
    pub fn expire_after(&self, timeout: Duration) -> Checked<Outcome> {
        // The server's clock cannot have started later than the command did.
        let deadline = self.leader.started + timeout;
        self.finish_within(
            timing::timeout_grace(),
            "the deadline",
            deadline,
            Kind::NoReplyAtDeadline,
        )
    }

    /// The outcome, which the contract wants no later than `bound` after `event`.
    fn finish_within(
        &self,
        bound: Duration,
        event: &str,
        at: Instant,
        otherwise: Kind,
    ) -> Checked<Outcome> {
        match self.reply_until(at + bound).filter(|reply| reply.at <= at + bound) {
            Some(reply) => reply.outcome(),
            None => Err(Basis::Lateness
                .breach(format!("a reply within {bound:?} of {event}"), "none by then")
                .of_kind(otherwise)),
        }
    }
}

impl std::ops::Deref for Running {
    type Target = Sent;

    fn deref(&self) -> &Sent {
        &self.sent
    }
}
