//! A command that is over, and what it means if it never ran.

use shellproof_probe::UNREACHABLE;

use crate::adapter::{Outcome, Refusal};
use crate::contract::{
    Basis, Checked, Kinds, Observed, OfKind, Rows, Stop, blocked, breach, restricted, undecided,
};
use crate::witness::Probe;

/// The rows that report a server which cannot see plain commands through.
pub const PLAIN_CALLS: Rows =
    &["exec/exit-code", "exec/failure-keeps-output", "exec/signal-death", "history/used-server"];

const NO_ROOM: Rows = &["history/capacity-returns", "history/used-server"];

/// A call that was answered. There is a leader only if the probe ran.
pub struct Attempt {
    pub outcome: Outcome,
    pub leader: Option<Probe>,
}

/// A call whose probe ran. It reads as its outcome.
pub struct Ran {
    pub outcome: Outcome,
    pub leader: Probe,
}

impl Attempt {
    /// For a call that a check takes for granted: if it never ran, nothing can be decided.
    pub fn taken_for_granted(self) -> Checked<Ran> {
        let Self { outcome, leader } = self;
        match leader {
            Some(leader) => Ok(Ran { outcome, leader }),
            None => Err(never_ran(&outcome)),
        }
    }

    /// For a call whose very running is what the check is about.
    pub fn must_have_run(self) -> Checked<Ran> {
        let Self { outcome, leader } = self;
        match leader {
            Some(leader) => Ok(Ran { outcome, leader }),
            None => {
                unless_refused(&outcome)?;
                Err(breach("the command runs", format!("it never ran: {outcome}"))
                    .of_kinds(outcome.kinds()))
            }
        }
    }
}

impl std::ops::Deref for Ran {
    type Target = Outcome;

    fn deref(&self) -> &Outcome {
        &self.outcome
    }
}

impl Observed for Ran {
    fn kinds(&self) -> Kinds {
        self.outcome.kinds()
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.outcome.fmt(f)
    }
}

/// Ends the check where a command that did not run may have been refused on purpose.
pub fn unless_refused(outcome: &Outcome) -> Checked {
    match outcome.refusal {
        _ if outcome.parts.everything().contains(UNREACHABLE) => Err(undecided(format!(
            "the probe started, but could not connect to shellproof: {outcome}"
        ))),
        None => Ok(()),
        Some(Refusal::Restricted(why)) => restricted(format!("{why} ({outcome})")),
        // A server may need a moment to see that its jobs have ended, or be full of other checks'.
        Some(Refusal::ForWantOfRoom) => Err(Basis::Lateness
            .blocked(NO_ROOM, format!("the server is at its limit of commands: {outcome}"))),
        Some(Refusal::Unconfirmed) => blocked(
            &[],
            format!(
                "the probe never ran: {outcome}\nhint: if the server refuses this on purpose, \
                 loosen its policy, or give its words as `result.refusal_wording` in an adapter"
            ),
        ),
    }
}

pub fn never_ran(outcome: &Outcome) -> Stop {
    // On a busy machine a short timeout can fire before the command has started.
    let basis = if outcome.timed_out { Basis::Lateness } else { Basis::Fact };
    let observed = format!("the probe never ran: {outcome}");
    unless_refused(outcome).err().unwrap_or(basis.blocked(&["history/used-server"], observed))
}
