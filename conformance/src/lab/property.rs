//! Properties: proptest generates inputs against the live server, and shrinks a failure.

use std::fmt::Debug;
use std::time::Instant;

use proptest::prelude::Just;
use proptest::strategy::{Strategy, ValueTree};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Lab;
use crate::base::interrupt::interrupted;
use crate::contract::{Basis, Breach, Checked, Kind, Kinds, SkipKind, Stop, timing, undecided};

#[derive(Clone, Default)]
pub struct Generation {
    pub seed: u64,
    pub cases: usize,
    /// Whether cases that wait for a minute are wanted.
    pub slow: bool,
    /// One case to run in place of generated ones, as JSON.
    pub replay: Option<String>,
}

impl Lab<'_> {
    pub fn generating(self, generation: Generation) -> Self {
        Self { own_cases: generation.cases, generation, replayed: None, ..self }
    }

    pub fn wants_slow_cases(&self) -> bool {
        self.generation.slow
    }

    /// As the user gave it.
    pub fn cases(&self) -> usize {
        self.generation.cases
    }

    /// For a property whose cases take `factor` times as long as most.
    pub fn fewer_cases(&mut self, factor: usize) {
        self.own_cases = self.own_cases.div_ceil(factor);
    }

    /// A check may have several properties, and one of them must be able to read `--case`.
    pub fn has_read_the_case(&self) -> Checked {
        match &self.replayed {
            Some(Err(error)) => Err(undecided(format!("--case: {error}"))),
            _ => Ok(()),
        }
    }

    /// Runs generated cases, then the `edges`, which are too important to leave to chance.
    pub fn for_all<S, T>(
        &mut self,
        strategy: S,
        edges: impl IntoIterator<Item = T>,
        test: impl FnMut(&mut Self, &T) -> Checked,
    ) -> Checked
    where
        S: Strategy<Value = T>,
        T: Clone + Debug + Serialize + DeserializeOwned,
    {
        let mut dice = self.dice();
        let generated = (0..self.own_cases).map(|_| {
            let tree = strategy.new_tree(&mut dice.0).map_err(undecided)?;
            Ok(Box::new(tree) as Box<dyn ValueTree<Value = T>>)
        });
        let edges = edges.into_iter().map(|edge| Ok(Box::new(Just(edge)) as Box<_>));
        self.for_trees(generated.chain(edges), false, test)
    }

    /// Runs just these cases.
    pub fn for_each<T: Clone + Debug + Serialize + DeserializeOwned>(
        &mut self,
        cases: impl IntoIterator<Item = T>,
        test: impl FnMut(&mut Self, &T) -> Checked,
    ) -> Checked {
        self.for_trees(cases.into_iter().map(|case| Ok(Just(case))), false, test)
    }

    pub(super) fn for_trees<T: Serialize + DeserializeOwned>(
        &mut self,
        trees: impl Iterator<Item = Checked<impl ValueTree<Value = T>>>,
        is_a_history: bool,
        mut test: impl FnMut(&mut Self, &T) -> Checked,
    ) -> Checked {
        if let Some(json) = &self.generation.replay {
            return match serde_json::from_str(json) {
                Ok(case) => {
                    self.replayed = Some(Ok(()));
                    test(self, &case).map_err(|stop| with_case(stop, &case))
                }
                Err(error) => {
                    self.replayed.get_or_insert(Err(error.to_string()));
                    Ok(())
                }
            };
        }
        let mut passed = 0;
        let mut skipped = Vec::new();
        let shrinks = |basis| basis == Basis::Fact || (basis == Basis::Silence && is_a_history);
        for tree in trees.take_while(|_| !interrupted()) {
            let tree = tree?;
            if !self.takes_next_case() {
                continue;
            }
            let case = tree.current();
            match test(self, &case) {
                Ok(()) => passed += 1,
                Err(Stop::Skip(kind, reason)) => skipped.push((kind, reason)),
                // Lateness, or a fault on a used server, is tried again, and may not be there to shrink.
                Err(Stop::Breach(breach))
                    if shrinks(breach.basis) && !self.evidence().is_shared =>
                {
                    return Err(self.shrink(tree, breach, is_a_history, &mut test));
                }
                Err(stop) => return Err(with_case(stop, &case)),
            }
        }
        // A case that does not apply is no loss, but a refused one went unjudged.
        skipped.sort_by_key(|(kind, _)| *kind == SkipKind::Need);
        let refused = skipped.iter().filter(|(kind, _)| *kind != SkipKind::Need).count();
        let Some((kind, reason)) = skipped.first() else { return Ok(()) };
        let all = skipped.len() + passed;
        let account = format!("{} of {all} cases skipped: {reason}", skipped.len());
        if passed == 0 || refused > passed {
            return Err(Stop::Skip(*kind, if passed == 0 { reason.clone() } else { account }));
        }
        self.note = Some(account);
        Ok(())
    }

    /// Shrinks in a hurry, then gives the smallest case a full run before it is believed.
    fn shrink<T: Serialize>(
        &mut self,
        mut tree: impl ValueTree<Value = T>,
        first: Box<Breach>,
        keeps_its_kinds: bool,
        test: &mut impl FnMut(&mut Self, &T) -> Checked,
    ) -> Stop {
        // A server that is only slow would not be seen to be so once it has been replaced.
        if first.basis == Basis::Silence && self.is_only_slow() {
            return with_case(Stop::Breach(first), &tree.current()).resting_on(Basis::Lateness);
        }
        let mut kinds = if keeps_its_kinds { first.kinds.clone() } else { Kinds::new() };
        // That one tells of the command, and not of the fault.
        kinds.remove(&Kind::TimedOut);
        let basis = first.basis;
        let is_the_same = |it: &Breach| it.basis == basis && it.kinds.is_superset(&kinds);
        let first = with_case(Stop::Breach(first), &tree.current());
        if !tree.simplify() {
            return first;
        }
        let evidence = self.evidence();
        let deadline = Instant::now() + timing::shrinking();
        let mut fails = |lab: &mut Self, case: &T| {
            lab.end_all_probes();
            lab.launcher.dismiss_if_unfit();
            test(lab, case).err().filter(|stop| matches!(stop, Stop::Breach(it) if is_the_same(it)))
        };
        let mut smallest = None;
        let mut moved = true;
        self.witness.hurry(true);
        while moved && Instant::now() < deadline && !interrupted() {
            if fails(self, &tree.current()).is_some() {
                smallest = Some(tree.current());
                moved = tree.simplify();
            } else {
                moved = tree.complicate();
            }
        }
        self.witness.hurry(false);
        self.launcher.dismiss();
        if let Some(case) = smallest
            && let Some(confirmed) = fails(self, &case)
        {
            return with_case(confirmed, &case);
        }
        self.launcher.dismiss_showing(evidence);
        first
    }
}

fn with_case(mut stop: Stop, case: &impl Serialize) -> Stop {
    if let Stop::Breach(breach) = &mut stop {
        breach.case = serde_json::to_string(case).ok();
    }
    stop
}
