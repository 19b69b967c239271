//! Judges a group of probe processes: who is gone, and who lives.

use std::time::{Duration, Instant};

use shellproof_probe::LEADER;

use super::{Probe, SavedScript};
use crate::contract::{
    Basis, Checked, Kind, Kinds, OfKind, breach, kinds_where, timing, undecided,
};

#[derive(Default)]
pub struct Tree(Vec<Probe>);

impl Tree {
    pub fn only(self, names: &[&str]) -> Self {
        self.into_iter().filter(|probe| names.contains(&probe.name.as_str())).collect()
    }

    pub fn without_leader(self) -> Self {
        self.into_iter().filter(|probe| probe.name != LEADER).collect()
    }

    /// Lets every process go on from its `Hold`.
    pub fn go_on(&self) {
        for probe in &self.0 {
            probe.go_on(0);
        }
    }

    pub fn has_ended(&self) -> bool {
        self.iter().all(|probe| probe.ended().is_some())
    }

    /// Waits up to `limit` for all to end, and judges nothing.
    pub fn await_end(&self, limit: Duration) {
        if let Ok(script) = self.any_script() {
            script.notifier().holds_within(limit, || self.has_ended());
        }
    }

    /// Requires that all are killed promptly from now, which is just after `event`.
    ///
    /// It watches on past the bound: late may be load, but never is a leak.
    pub fn gone(&self, event: &str) -> Checked {
        let since = Instant::now();
        let bound = timing::promptly();
        let is_hurried = self.any_script()?.is_hurried();
        let watch = if is_hurried { timing::settle_time() * 2 } else { bound + timing::overtime() };
        self.await_end(watch);
        let expected = format!("{self} gone within {bound:?} of {event}");
        let alive: Self = self.iter().filter(|probe| probe.ended().is_none()).cloned().collect();
        if !alive.is_empty() {
            return Err(breach(expected, format!("{alive} still alive after {watch:?}"))
                .of_kinds(alive.as_survivors()));
        }
        if let Some(probe) = self.iter().find(|probe| !probe.was_killed()) {
            return Err(undecided(format!("{} ended by itself", probe.name)));
        }
        match self.iter().filter_map(Probe::ended).max().map(|last| last - since) {
            Some(took) if took > bound => {
                Err(Basis::Lateness.breach(expected, format!("gone only after {took:.1?}")))
            }
            _ => Ok(()),
        }
    }

    /// Requires that all still answer after `watch`.
    pub fn alive_after(&self, watch: Duration, event: &str) -> Checked {
        let notifier = self.any_script()?.notifier();
        notifier.holds_within(watch, || self.iter().any(|probe| probe.ended().is_some()));
        let pongs_before: Vec<usize> = self.iter().map(Probe::pongs).collect();
        self.iter().for_each(Probe::ping);
        let silent = || -> Self {
            let pairs = self.iter().zip(&pongs_before);
            pairs.filter(|(it, before)| it.pongs() == **before).map(|(it, _)| it.clone()).collect()
        };
        notifier
            .holds_within(timing::patience(), || silent().iter().all(|it| it.ended().is_some()));
        let silent = silent();
        let expected = format!("{self} alive after {event}");
        match silent.first() {
            None => Ok(()),
            Some(probe) if probe.was_killed() => {
                Err(breach(expected, format!("{silent} killed")).of_kind(Kind::Killed))
            }
            Some(probe) if probe.said_goodbye() => {
                Err(undecided(format!("{} ended by itself", probe.name)))
            }
            Some(_) => Err(Basis::Silence.breach(expected, format!("{silent} stopped answering"))),
        }
    }

    /// Watches for as long as a server may take to kill what it means to kill.
    pub fn survives(&self, event: &str) -> Checked {
        self.alive_after(timing::promptly(), event)
    }

    fn as_survivors(&self) -> Kinds {
        kinds_where([
            (true, Kind::Survived),
            (self.iter().any(|probe| probe.name == LEADER), Kind::LeaderSurvived),
            (self.iter().any(Probe::is_a_child), Kind::ChildSurvived),
            (self.iter().all(Probe::is_stubborn), Kind::OnlyStubbornSurvived),
            (self.iter().all(Probe::is_regrouped), Kind::OnlyOtherGroupsSurvived),
        ])
    }

    /// An empty tree must never pass for one that is gone, or alive.
    fn any_script(&self) -> Checked<&SavedScript> {
        let first = self.first().map(|probe| &probe.script);
        first.ok_or_else(|| undecided("shellproof never saw the processes alive"))
    }
}

impl std::fmt::Display for Tree {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const SHOWN: usize = 6;
        let mut seen = std::collections::HashSet::new();
        let names = self.iter().map(|probe| probe.name.as_str()).filter(|name| seen.insert(*name));
        let names: Vec<&str> = names.take(SHOWN).collect();
        f.write_str(&names.join(", "))?;
        match self.len() - names.len() {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

impl std::ops::Deref for Tree {
    type Target = [Probe];

    fn deref(&self) -> &[Probe] {
        &self.0
    }
}

impl FromIterator<Probe> for Tree {
    fn from_iter<I: IntoIterator<Item = Probe>>(probes: I) -> Self {
        Self(probes.into_iter().collect())
    }
}

impl Extend<Probe> for Tree {
    fn extend<I: IntoIterator<Item = Probe>>(&mut self, probes: I) {
        self.0.extend(probes);
    }
}

impl IntoIterator for Tree {
    type Item = Probe;
    type IntoIter = std::vec::IntoIter<Probe>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
