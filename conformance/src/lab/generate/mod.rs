//! The one source of commands: what they write, how they end, how their result is fetched and what
//! they are given. Bugs sit where two of these meet, so a draw covers every pair of values.

mod command;
mod history;
mod output;
mod pairs;
mod repertoire;
mod shrink;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

pub use self::command::{Command, Ending, Input, Output, Route};
pub use self::history::{History, Mishap, Move, Weave};
pub use self::output::{Word, Written, words_in};
pub use self::pairs::{DEFAULT_CASES, draw};
pub use self::repertoire::Repertoire;
pub use self::shrink::{Culprit, Shrinker};

/// Seeded chance.
pub struct Dice(pub TestRunner);

impl Dice {
    pub fn new(seed: u64) -> Self {
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        Self(TestRunner::new_with_rng(Config::default(), random))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (0..bound).new_tree(&mut self.0).map_or(0, |tree| tree.current())
    }

    /// `among` is not empty.
    pub fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.below(among.len())]
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|last| items.swap(last, self.below(last + 1)));
    }
}
