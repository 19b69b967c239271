//! Makes a failing history shorter and plainer.

use std::cell::Cell;
use std::collections::VecDeque;

use proptest::strategy::ValueTree;

use super::{History, Move};

/// Where the last history that was played went wrong.
#[derive(Clone, Copy, Default)]
pub struct Culprit {
    pub command: usize,
    pub moves_made: usize,
}

pub struct Shrinker<'a> {
    current: History,
    candidates: VecDeque<History>,
    tried: Vec<History>,
    culprit: &'a Cell<Culprit>,
}

impl<'a> Shrinker<'a> {
    pub fn new(history: History, culprit: &'a Cell<Culprit>) -> Self {
        Self { current: history, candidates: VecDeque::new(), tried: Vec::new(), culprit }
    }
}

impl ValueTree for Shrinker<'_> {
    type Value = History;

    fn current(&self) -> History {
        self.current.clone()
    }

    /// The current one has failed.
    fn simplify(&mut self) -> bool {
        self.candidates = smaller_than(&self.current, self.culprit.get()).into();
        self.complicate()
    }

    /// The current one has not, so the next candidate is due.
    fn complicate(&mut self) -> bool {
        self.tried.push(self.current());
        self.candidates.retain(|it| !self.tried.contains(it) && it.commands().next().is_some());
        self.candidates.pop_front().map(|next| self.current = next).is_some()
    }
}

/// The boldest first, since each try may take a new server.
fn smaller_than(history: &History, culprit: Culprit) -> Vec<History> {
    let moves = &history.moves;
    let keeping = |is_kept: &dyn Fn(usize, Move) -> bool| {
        let kept = moves.iter().enumerate().filter(|(place, it)| is_kept(*place, **it));
        History { moves: kept.map(|(_, it)| *it).collect() }
    };
    let mut smaller = vec![
        keeping(&|_, it| it.number() == Some(culprit.command)),
        keeping(&|place, _| place <= culprit.moves_made),
    ];
    let others = history.commands().map(|it| it.0).filter(|number| *number != culprit.command);
    let others = Vec::from_iter(others);
    let lengths = std::iter::successors(Some(others.len()), |length| Some(length / 2));
    for dropped in lengths.take_while(|length| *length > 0).flat_map(|it| others.chunks(it)) {
        smaller.push(keeping(&|_, it| it.number().is_none_or(|it| !dropped.contains(&it))));
    }
    for (place, step) in moves.iter().enumerate() {
        match *step {
            Move::Start(number, command) => smaller.extend(command.plainer().map(|plainer| {
                let mut changed = history.clone();
                changed.moves[place] = Move::Start(number, plainer);
                changed
            })),
            // These happen in any case.
            Move::End(_) | Move::Collect(_) => {}
            _ => smaller.push(keeping(&|other, _| other != place)),
        }
    }
    smaller
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::generate::{Command, Dice, Ending, Output, Weave, draw};

    #[test]
    fn a_fault_that_needs_a_past_shrinks_to_its_two_commands() {
        let dice = &mut Dice::new(1);
        let history = Weave { width: 4, waits: true }.of(&draw(&Command::every(), 24, dice), dice);
        let culprit = Cell::default();
        let fails = |history: &History| {
            let mut after =
                history.commands().skip_while(|it| it.1.ending != Ending::Signal).skip(1);
            let found = after.find(|it| it.1.output == Output::Wide);
            found
                .inspect(|it| culprit.set(Culprit { command: it.0, moves_made: usize::MAX }))
                .is_some()
        };
        assert!(fails(&history));
        let mut shrinker = Shrinker::new(history.clone(), &culprit);
        let (mut smallest, mut moved) = (history, shrinker.simplify());
        while moved {
            let has_failed = fails(&shrinker.current());
            smallest = if has_failed { shrinker.current() } else { smallest };
            moved = if has_failed { shrinker.simplify() } else { shrinker.complicate() };
        }
        let plain = Command::default();
        assert_eq!(
            Vec::from_iter(smallest.commands().map(|it| it.1)),
            [
                Command { ending: Ending::Signal, ..plain },
                Command { output: Output::Wide, ..plain }
            ]
        );
        assert_eq!(smallest.moves.len(), 6);
    }
}
