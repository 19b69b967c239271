//! What a lost link would look like: a death, a process that never came, or one that lives for ever.

use std::collections::HashSet;
use std::time::Instant;

use shellproof_probe::order;

use super::Witness;
use crate::base::sync::lock;
use crate::contract::{Checked, timing, undecided};

impl Witness {
    /// Requires an answer over each open link that can be lost, or its end.
    pub fn call_the_roll(&self) -> Checked {
        let sightings = &self.record.sightings;
        let mut called = Vec::new();
        for (index, seen) in lock(sightings).iter().enumerate() {
            if let Some(line) = seen.line.as_ref().filter(|_| seen.can_be_lost) {
                line.send(&[order::PING, 0]);
                called.push((index, seen.pongs));
            }
        }
        let have_answered = || {
            let now = lock(sightings);
            called.iter().all(|&(it, pongs)| now[it].pongs > pongs || now[it].ended.is_some())
        };
        if self.record.notifier.holds_within(timing::timeout_grace(), have_answered) {
            return Ok(());
        }
        Err(undecided("a probe's TCP link to shellproof is open and silent, so it may be lost"))
    }

    /// The latest moment since `began` at which the network may have failed unseen.
    pub fn last_doubt(&self, began: Instant) -> Option<Instant> {
        let sightings = lock(&self.record.sightings);
        let came: HashSet<&String> = sightings.iter().map(|seen| &seen.script).collect();
        if self.saved.iter().any(|(name, at)| *at >= began && !came.contains(name)) {
            return Some(Instant::now());
        }
        let silent_ends = sightings.iter().filter(|seen| seen.can_be_lost && !seen.said_goodbye);
        silent_ends.filter_map(|seen| seen.ended).max().filter(|at| *at >= began)
    }
}
