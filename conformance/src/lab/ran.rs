//! A command that is over, and what it means if it never ran.

use crate::adapter::{Outcome, wording};
use crate::contract::{Checked, Stop, breach, skip, undecided};
use crate::witness::Probe;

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
                skip_if_policy(&outcome)?;
                Err(breach("the command runs", format!("it never ran: {outcome}")))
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

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.outcome.fmt(f)
    }
}

/// Skips if the server's own policy turned the command down.
pub fn skip_if_policy(outcome: &Outcome) -> Checked {
    if wording::at_capacity().is_match(&outcome.parts.everything()) {
        return skip(format!("the server's limit on commands at once refused it ({outcome})"));
    }
    if !outcome.sounds_like_policy {
        return Ok(());
    }
    skip(format!(
        "the server's policy refused it; loosen that with --env or its arguments ({outcome})"
    ))
}

pub(super) fn never_ran(outcome: &Outcome) -> Stop {
    match skip_if_policy(outcome) {
        Ok(()) => undecided(format!("the probe never ran: {outcome}")),
        Err(skipped) => skipped,
    }
}
