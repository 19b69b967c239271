//! Properties: proptest generates inputs against the live server, and shrinks a failure.

use std::time::Instant;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Lab;
use crate::base::interrupt::interrupted;
use crate::contract::{Basis, Breach, Checked, Stop, timing, undecided};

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
        Self { generation, ..self }
    }

    pub fn wants_slow_cases(&self) -> bool {
        self.generation.slow
    }

    /// For a property whose cases take `factor` times as long as most.
    pub fn fewer_cases(&mut self, factor: usize) {
        self.generation.cases = self.generation.cases.div_ceil(factor);
    }

    /// Runs generated cases, then the `edges`, which are too important to leave to chance.
    pub fn for_all<S, T>(
        &mut self,
        strategy: S,
        edges: impl IntoIterator<Item = T>,
        mut test: impl FnMut(&mut Self, &T) -> Checked,
    ) -> Checked
    where
        S: Strategy<Value = T>,
        T: Serialize + DeserializeOwned,
    {
        if let Some(json) = &self.generation.replay {
            let case = serde_json::from_str(json)
                .map_err(|error| undecided(format!("--case: {error}")))?;
            return test(self, &case).map_err(|stop| with_case(stop, &case));
        }
        let seed = self.generation.seed.to_le_bytes().repeat(4);
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed);
        let mut runner = TestRunner::new_with_rng(Config::default(), random);
        let mut edges = edges.into_iter();
        let mut passed = 0;
        let mut skipped = Vec::new();
        for index in (0..).take_while(|_| !interrupted()) {
            let tree = (index < self.generation.cases).then(|| strategy.new_tree(&mut runner));
            let tree = tree.transpose().map_err(undecided)?;
            let Some(case) = tree.as_ref().map(ValueTree::current).or_else(|| edges.next()) else {
                break;
            };
            match (test(self, &case), tree) {
                (Ok(()), _) => passed += 1,
                (Err(Stop::Skip(reason)), _) => skipped.push(reason),
                // Lateness is confirmed alone, and may not be there to shrink.
                (Err(Stop::Breach(breach)), Some(tree)) if breach.basis == Basis::Fact => {
                    return Err(self.shrink(tree, breach, &mut test));
                }
                (Err(stop), _) => return Err(with_case(stop, &case)),
            }
        }
        match skipped.first() {
            Some(reason) if passed == 0 => return Err(Stop::Skip(reason.clone())),
            Some(reason) => {
                self.note = Some(format!(
                    "{} of {} cases skipped: {reason}",
                    skipped.len(),
                    skipped.len() + passed
                ))
            }
            None => {}
        }
        Ok(())
    }

    /// Shrinks in a hurry, then gives the smallest case a full run before it is believed.
    fn shrink<T: Serialize>(
        &mut self,
        mut tree: impl ValueTree<Value = T>,
        first: Box<Breach>,
        test: &mut impl FnMut(&mut Self, &T) -> Checked,
    ) -> Stop {
        let first = with_case(Stop::Breach(first), &tree.current());
        let evidence = self.evidence();
        let deadline = Instant::now() + timing::shrinking();
        let mut fails = |lab: &mut Self, case: &T| {
            lab.end_all_probes();
            lab.launcher.dismiss_if_unfit();
            test(lab, case)
                .err()
                .filter(|stop| matches!(stop, Stop::Breach(b) if b.basis == Basis::Fact))
        };
        let mut smallest = None;
        let mut moved = tree.simplify();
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
