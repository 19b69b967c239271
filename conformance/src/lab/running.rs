//! A command as a value, from its request to its end.

use std::time::{Duration, Instant};

use super::ran::never_ran;
use crate::adapter::{Operation, Outcome, Parts, Variables};
use crate::contract::{Basis, Checked, skip, timing, undecided};
use crate::driver::{Ending, Pending};
use crate::server::no_reply_to;
use crate::witness::{Probe, SavedScript, Tree};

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
        self.script.bell().holds_within(limit, || self.has_answered())
    }

    /// Waits until the command has started, or never will.
    pub fn await_leader(&self, limit: Duration) {
        self.script.bell().holds_within(limit, || self.leader().is_some() || self.has_answered());
    }

    /// For inference, which tries calls about a command before it knows what they do.
    pub fn ask(&self, operation: &Operation, variables: &Variables) -> Checked<Parts> {
        self.pending.ask(operation, variables)
    }

    /// What `{handle}` stands for.
    pub fn name(&self) -> Option<serde_json::Value> {
        self.pending.variables().remove("handle")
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
        let bell = self.script.bell();
        if !bell.holds_within(limit, || self.at_rest().is_some() || self.has_answered()) {
            return Ok(None);
        }
        // A server that answers at once, and runs the command later, is judged like any other.
        match bell.within(timing::moment(), || self.at_rest()) {
            Some(leader) => Ok(Some(Running { sent: self.clone(), leader })),
            None if self.leader().is_some() => Err(undecided(format!(
                "the call ended before its processes were ready: {}",
                self.finish()?
            ))),
            None => Err(never_ran(&self.finish()?)),
        }
    }

    pub fn started(&self) -> Checked<Running> {
        let waited = timing::patience();
        self.await_start(waited)?
            .ok_or_else(|| undecided(format!("the command was not ready within {waited:?}")))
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
        skip(format!("the server is still taking the output after {:?}", patience * 3))
    }

    /// The leader, once every process that comes to rest has done so.
    fn at_rest(&self) -> Option<Probe> {
        let tree = self.tree();
        let rests = |name: &String| tree.iter().any(|it| it.name == *name && it.rests() > 0);
        self.leader().filter(|_| self.resting.iter().all(rests))
    }
}

impl Running {
    /// Lets the leader go on to its next rest.
    pub fn advance(&self) -> Checked {
        let before = self.leader.rests();
        self.leader.go_on(0);
        let has_moved = || self.leader.rests() > before || self.leader.ended().is_some();
        self.script.bell().holds_within(timing::patience(), has_moved);
        if self.leader.rests() > before {
            return Ok(());
        }
        Err(undecided("the command did not get to its next step"))
    }

    /// Lets the leader exit, and requires a prompt reply.
    pub fn release(&self) -> Checked<Outcome> {
        let released = Instant::now();
        self.leader.go_on(0);
        self.finish_within(timing::promptly(), "the command's exit", released)
    }

    /// Lets the leader exit, for a row that leaves the reply's delay and contents to others.
    pub fn let_end(&self) -> Checked {
        self.leader.go_on(0);
        self.ends_by(Instant::now(), "a command's exit")
    }

    /// Waits for the call's timeout, in the same way.
    pub fn let_expire(&self) -> Checked {
        self.ends_by(self.leader.started + self.timeout.unwrap_or_default(), "a timeout")
    }

    fn ends_by(&self, event_at: Instant, event: &str) -> Checked {
        match self.reply_until(event_at + timing::patience()) {
            Some(_) => Ok(()),
            None => skip(format!("{event} brings no reply")),
        }
    }

    /// Waits for the call's timeout, and requires a reply within the grace.
    pub fn expire(&self) -> Checked<Outcome> {
        self.expire_after(self.timeout.ok_or_else(|| undecided("the call was given no timeout"))?)
    }

    /// As `expire`, for a timeout that the server applies unasked.
    pub fn expire_after(&self, timeout: Duration) -> Checked<Outcome> {
        // The server's clock cannot have started later than the command did.
        self.finish_within(timing::timeout_grace(), "the deadline", self.leader.started + timeout)
    }

    /// The outcome, which the contract wants no later than `bound` after `event`.
    fn finish_within(&self, bound: Duration, event: &str, at: Instant) -> Checked<Outcome> {
        match self.reply_until(at + bound).filter(|reply| reply.at <= at + bound) {
            Some(reply) => reply.outcome(),
            None => Err(Basis::Lateness
                .breach(format!("a reply within {bound:?} of {event}"), "none by then")),
        }
    }
}

impl std::ops::Deref for Running {
    type Target = Sent;

    fn deref(&self) -> &Sent {
        &self.sent
    }
}
