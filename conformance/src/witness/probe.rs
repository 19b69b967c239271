//! A check's view of the record: the processes of one script, and each one of them.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use shellproof_probe::{Digest, Facts, LEADER, order};

use super::Tree;
use super::listener::{Record, Sighting};
use crate::base::notifier::Notifier;
use crate::base::os::Pid;
use crate::base::sync::lock;
use crate::contract::timing;

/// A script that the probe can be asked to act out. It displays as the argument that names it.
#[derive(Clone)]
pub struct SavedScript {
    name: String,
    record: Arc<Record>,
}

impl SavedScript {
    pub(super) fn new(name: String, record: Arc<Record>) -> Self {
        Self { name, record }
    }

    /// Every process that has acted it out, in the order of their starts.
    pub fn tree(&self) -> Tree {
        self.select(|_| true)
    }

    pub fn named(&self, name: &str) -> Tree {
        self.select(|seen| seen.name == name)
    }

    pub fn leader(&self) -> Option<Probe> {
        self.named(LEADER).into_iter().next()
    }

    pub fn leader_within(&self, limit: Duration) -> Option<Probe> {
        self.notifier().within(limit, || self.leader())
    }

    /// Until `admit`, a probe that starts on this script does not take its first step.
    pub fn hold_back(&self) {
        lock(&self.record.held_back).insert(self.name.clone());
    }

    pub fn admit(&self) {
        let sightings = lock(&self.record.sightings);
        if lock(&self.record.held_back).remove(&self.name) {
            let ours = sightings.iter().filter(|seen| seen.script == self.name);
            for line in ours.filter_map(|seen| seen.line.as_ref()) {
                line.send(&[order::WELCOME, 0]);
            }
        }
    }

    pub fn notifier(&self) -> &Notifier {
        &self.record.notifier
    }

    pub fn is_hurried(&self) -> bool {
        self.record.hurried.load(SeqCst)
    }

    fn select(&self, wanted: impl Fn(&Sighting) -> bool) -> Tree {
        let probe = |(index, seen): (usize, &Sighting)| Probe {
            script: self.clone(),
            index,
            name: seen.name.clone(),
            pid: seen.pid,
            started: seen.started,
            facts: seen.facts.clone(),
        };
        let sightings = lock(&self.record.sightings);
        let ours = sightings.iter().enumerate().filter(|(_, seen)| seen.script == self.name);
        ours.filter(|(_, seen)| wanted(seen)).map(probe).collect()
    }
}

impl std::fmt::Display for SavedScript {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// One probe process. Its fields never change, and its methods tell how things stand now.
#[derive(Clone)]
pub struct Probe {
    pub script: SavedScript,
    index: usize,
    pub name: String,
    /// The kernel's word, so right across pid namespaces, or absent.
    pub pid: Option<Pid>,
    pub started: Instant,
    pub facts: Arc<Facts>,
}

impl Probe {
    /// Under a name that says more in a report.
    pub fn renamed(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// As a tree of one, to be judged.
    pub fn alone(&self) -> Tree {
        Tree::from_iter([self.clone()])
    }

    /// Ends its `Hold`, with a value for `ExitAsTold`.
    pub fn go_on(&self, value: u8) {
        lock(&self.script.record.sightings)[self.index].releases += 1;
        self.order(order::GO_ON, value);
    }

    /// How often it has come to rest.
    pub fn rests(&self) -> usize {
        self.look(|seen| seen.rests)
    }

    /// Whether a long write of its is still being taken, however slowly.
    pub fn is_writing(&self) -> bool {
        let is_recent = |at: Instant| at.elapsed() < timing::timeout_grace();
        !self.is_at_rest()
            && self.look(|it| it.ended.is_none() && it.wrote_at.is_some_and(is_recent))
    }

    pub fn is_at_rest(&self) -> bool {
        self.look(|seen| seen.rests > seen.releases)
    }

    pub fn ended(&self) -> Option<Instant> {
        self.look(|seen| seen.ended)
    }

    pub fn ends_within(&self, limit: Duration) -> bool {
        self.script.notifier().within(limit, || self.ended()).is_some()
    }

    /// Whether a process that should be over by now reached the end of its script.
    pub fn ended_by_itself(&self) -> bool {
        // Its goodbye may still be on the way, although it was sent before the reply.
        let is_over = || self.said_goodbye() || self.ended().is_some();
        self.script.notifier().holds_within(timing::promptly(), is_over);
        self.said_goodbye()
    }

    /// What it has read of its stdin, once it says.
    pub fn stdin_within(&self, limit: Duration) -> Option<Digest> {
        self.script.notifier().within(limit, || self.look(|seen| seen.stdin.clone()))
    }

    /// The standard streams that were set not to block when it used them.
    pub fn nonblocking_streams(&self) -> Vec<&'static str> {
        let streams = ["stdin", "stdout", "stderr"].into_iter();
        let streams = streams.zip(self.look(|seen| seen.nonblocking));
        streams.filter_map(|(name, is_set)| is_set.then_some(name)).collect()
    }

    pub fn said_goodbye(&self) -> bool {
        self.look(|seen| seen.said_goodbye)
    }

    pub(super) fn is_a_child(&self) -> bool {
        self.look(|seen| seen.name != LEADER)
    }

    pub(super) fn is_stubborn(&self) -> bool {
        self.look(|seen| seen.is_stubborn)
    }

    pub(super) fn is_regrouped(&self) -> bool {
        self.look(|seen| seen.is_regrouped)
    }

    pub(super) fn was_killed(&self) -> bool {
        self.look(|seen| seen.ended.is_some() && !seen.said_goodbye)
    }

    pub(super) fn ping(&self) {
        self.order(order::PING, 0);
    }

    pub(super) fn pongs(&self) -> usize {
        self.look(|seen| seen.pongs)
    }

    fn look<T>(&self, at: impl FnOnce(&Sighting) -> T) -> T {
        at(&lock(&self.script.record.sightings)[self.index])
    }

    fn order(&self, kind: u8, value: u8) {
        if let Some(line) = self.look(|seen| seen.line.clone()) {
            line.send(&[kind, value]);
        }
    }
}
