//! Judges what the witness saw: who is gone, and who lives.

use std::time::{Duration, Instant};

use super::Lab;
use super::calls::Sent;
use crate::timing;
use crate::verdict::{Basis, Checked, breach, undecided};
use crate::witness::Seen;

impl Lab<'_> {
    /// Every process of the call that the witness has heard from.
    pub fn tree(&self, sent: &Sent) -> Vec<Seen> {
        self.witness.select(|seen| seen.script == sent.script)
    }

    pub fn members(&self, sent: &Sent, names: &[&str]) -> Vec<Seen> {
        self.witness
            .select(|seen| seen.script == sent.script && names.contains(&seen.name.as_str()))
    }

    fn latest(&self, processes: &[Seen]) -> Vec<Seen> {
        processes.iter().map(|seen| self.witness.latest(seen)).collect()
    }

    /// Whether a process that should be over by now reached the end of its script.
    pub fn ended_by_itself(&self, seen: &Seen) -> bool {
        // Its goodbye may still be on the way, although it was sent before the reply.
        let over = || {
            Some(self.witness.latest(seen)).filter(|now| now.said_goodbye || now.ended.is_some())
        };
        self.bell.within(timing::promptly(), over).is_some_and(|seen| seen.said_goodbye)
    }

    /// Waits up to `limit` for all of `processes` to end, and judges nothing.
    pub fn await_ends(&self, processes: &[Seen], limit: Duration) {
        self.bell.within(limit, || {
            self.latest(processes).iter().all(|seen| seen.ended.is_some()).then_some(())
        });
    }

    /// Requires that `processes` are killed promptly from now, which is just after `event`.
    ///
    /// It watches on past the bound: late may be load, but never is a leak.
    pub fn gone(&self, processes: &[Seen], event: &str) -> Checked {
        if processes.is_empty() {
            return Err(undecided("the witness never saw the processes alive"));
        }
        let (since, bound) = (Instant::now(), timing::promptly());
        let watch = if self.hurried { timing::moment() * 2 } else { bound + timing::overtime() };
        self.await_ends(processes, watch);
        let processes = self.latest(processes);
        let expected = format!("{} gone within {bound:?} of {event}", names(&processes));
        let alive: Vec<Seen> =
            processes.iter().filter(|seen| seen.ended.is_none()).cloned().collect();
        if !alive.is_empty() {
            return Err(breach(expected, format!("{} still alive after {watch:?}", names(&alive))));
        }
        if let Some(seen) = processes.iter().find(|seen| !seen.was_killed()) {
            return Err(undecided(format!("{} ended by itself", seen.name)));
        }
        match processes.iter().filter_map(|seen| seen.ended).max().map(|last| last - since) {
            Some(took) if took > bound => {
                Err(Basis::Lateness.breach(expected, format!("gone only after {took:.1?}")))
            }
            _ => Ok(()),
        }
    }

    /// Requires that `processes` still answer after `watch`.
    pub fn alive_after(&self, watch: Duration, processes: &[Seen], event: &str) -> Checked {
        if processes.is_empty() {
            return Err(undecided("the witness never saw the processes alive"));
        }
        self.bell
            .within(watch, || self.latest(processes).into_iter().find(|seen| seen.ended.is_some()));
        let before = self.latest(processes);
        before.iter().for_each(Seen::ping);
        let silent = || -> Vec<Seen> {
            let now = self.latest(processes).into_iter().zip(&before);
            now.filter(|(now, before)| now.pongs == before.pongs).map(|(now, _)| now).collect()
        };
        self.bell.within(timing::patience(), || {
            silent().iter().all(|seen| seen.ended.is_some()).then_some(())
        });
        let (silent, expected) = (silent(), format!("{} alive after {event}", names(processes)));
        match silent.first() {
            None => Ok(()),
            Some(seen) if seen.was_killed() => {
                Err(breach(expected, format!("{} killed", names(&silent))))
            }
            Some(seen) if seen.said_goodbye => {
                Err(undecided(format!("{} ended by itself", seen.name)))
            }
            Some(_) => {
                Err(Basis::Silence
                    .breach(expected, format!("{} stopped answering", names(&silent))))
            }
        }
    }

    /// Watches for as long as a server may take to kill what it means to kill.
    pub fn survive(&self, processes: &[Seen], event: &str) -> Checked {
        self.alive_after(timing::promptly(), processes, event)
    }
}

fn names(processes: &[Seen]) -> String {
    const SHOWN: usize = 6;
    let names: Vec<&str> = processes.iter().take(SHOWN).map(|seen| seen.name.as_str()).collect();
    match processes.len().saturating_sub(SHOWN) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}
