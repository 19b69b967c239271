//! Chooses few commands in which every pair of values meets.

use super::{Command, Dice};

/// More than any dimension has.
const VALUES: usize = 16;

pub const DEFAULT_CASES: usize = 24;

/// Commands in which every pair of values meets that is among `possible`. More cases than usual
/// give more such sets, and fewer a part of one.
pub fn draw(possible: &[Command], cases: usize, dice: &mut Dice) -> Vec<Command> {
    let set = |done: usize| {
        let mut set = covering(possible.into(), dice);
        set.truncate((set.len() * (cases - done)).div_ceil(DEFAULT_CASES));
        dice.shuffle(&mut set);
        set
    };
    (0..cases).step_by(DEFAULT_CASES).flat_map(set).collect()
}

/// In the order of how much each adds to those before it.
fn covering(mut possible: Vec<Command>, dice: &mut Dice) -> Vec<Command> {
    dice.shuffle(&mut possible);
    let mut open = Vec::from_iter(possible.into_iter().map(|it| (it, pairs_of(it))));
    let mut chosen = Vec::new();
    while let Some((best, met)) = open.iter().max_by_key(|(_, pairs)| pairs.len()).cloned() {
        chosen.push(best);
        open.retain_mut(|(_, pairs)| {
            pairs.retain(|pair| met.binary_search(pair).is_err());
            !pairs.is_empty()
        });
    }
    chosen
}

/// A number for each two of its values, in rising order.
fn pairs_of(command: Command) -> Vec<usize> {
    let values = command.values();
    let name = |dimension: usize| dimension * VALUES + values[dimension];
    let later = |first| (first + 1..values.len()).map(move |second| (first, second));
    (0..values.len()).flat_map(later).map(|(a, b)| name(a) << 8 | name(b)).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::lab::generate::{Ending, Weave};

    #[test]
    fn a_default_run_plays_every_possible_pair_in_few_commands() {
        let is_possible = |it: &Command| it.ending != Ending::Stop || it.route.is_a_job();
        let possible = Vec::from_iter(Command::every().into_iter().filter(is_possible));
        let pairs = |all: &[Command]| BTreeSet::from_iter(all.iter().flat_map(|it| pairs_of(*it)));
        for seed in 0..3 {
            let dice = &mut Dice::new(seed);
            let drawn = draw(&possible, DEFAULT_CASES, dice);
            let history = Weave { width: 3, waits: false }.of(&drawn, dice);
            let chosen = Vec::from_iter(history.commands().map(|(_, command)| command));
            assert_eq!(pairs(&chosen), pairs(&possible));
            assert!(chosen.iter().all(is_possible) && chosen.len() < 80, "{}", chosen.len());
        }
    }
}
