//! A history: commands on one server, and the order of all that is done to them.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Command, Dice, Ending, Input, Route};

/// Any part of one can be played: a move for a command that is not under way does nothing, and
/// what is left at the end is ended and collected.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    pub moves: Vec<Move>,
}

/// Each number names a command.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Move {
    Start(usize, Command),
    Read(usize),
    Wait(usize),
    Feed(usize),
    End(usize),
    /// Takes its result.
    Collect(usize),
    Disturb(Mishap),
}

/// What scripts do to the shell that they run in.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mishap {
    Exit,
    Killed,
    KilledWhileIdle,
    Replaced,
    ExitOnError,
    Traced,
    Silenced,
    NewPrompt,
    DirectoryGone,
}

impl Mishap {
    pub const ALL: [Self; 9] = [
        Self::Exit,
        Self::Killed,
        Self::KilledWhileIdle,
        Self::Replaced,
        Self::ExitOnError,
        Self::Traced,
        Self::Silenced,
        Self::NewPrompt,
        Self::DirectoryGone,
    ];

    pub fn line(self) -> &'static str {
        match self {
            Self::Exit => "exit 3",
            Self::Killed | Self::KilledWhileIdle => "kill -9 $$",
            Self::Replaced => "exec true",
            Self::ExitOnError => "set -eu",
            Self::Traced => "set -x",
            Self::Silenced => "exec >/dev/null 2>&1",
            Self::NewPrompt => "PS1='(venv) > '",
            Self::DirectoryGone => r#"gone=$(mktemp -d) && cd "$gone" && rmdir "$gone""#,
        }
    }
}

impl Move {
    pub fn number(self) -> Option<usize> {
        match self {
            Self::Start(number, _)
            | Self::Read(number)
            | Self::Wait(number)
            | Self::Feed(number)
            | Self::End(number)
            | Self::Collect(number) => Some(number),
            Self::Disturb(_) => None,
        }
    }
}

/// How commands are interleaved.
#[derive(Clone, Copy)]
pub struct Weave {
    /// How many may be under way at once, besides those that only wait for their timeout.
    pub width: usize,
    pub waits: bool,
}

impl Weave {
    pub const ONE_BY_ONE: Self = Self { width: 1, waits: false };
    const TIMEOUTS_AT_ONCE: usize = 4;

    pub fn of(self, commands: &[Command], dice: &mut Dice) -> History {
        let plan = |(number, command): (usize, &Command)| self.moves_of(number, *command, dice);
        let mut unstarted = VecDeque::from_iter((1..).zip(commands).map(plan));
        let mut under_way: Vec<Plan> = Vec::new();
        let mut moves = Vec::new();
        while !(unstarted.is_empty() && under_way.is_empty()) {
            let count = |times_out| under_way.iter().filter(|it| it.times_out == times_out).count();
            let has_room = unstarted.front().is_some_and(|next| {
                count(next.times_out)
                    < [self.width, Self::TIMEOUTS_AT_ONCE][next.times_out as usize]
            });
            let is_ready = |place: &usize| !under_way[*place].waits_for_its_timeout();
            let mut choices = Vec::from_iter((0..under_way.len()).filter(is_ready));
            choices.extend([under_way.len(); 2].into_iter().filter(|_| has_room));
            // A timeout is waited for only when there is nothing else to do.
            let place = if choices.is_empty() { 0 } else { dice.pick(&choices) };
            if place == under_way.len() {
                under_way.extend(unstarted.pop_front());
            }
            moves.extend(under_way[place].moves.pop_front());
            under_way.retain(|plan| !plan.moves.is_empty());
        }
        History { moves }
    }

    fn moves_of(self, number: usize, command: Command, dice: &mut Dice) -> Plan {
        let times_out = command.ending == Ending::Timeout;
        let is_watched = matches!(command.route, Route::WhileRunning | Route::PageByPage);
        let is_waited_for = self.waits && is_watched && !times_out && dice.below(3) == 0;
        let is_fed = command.route.is_a_job() && command.input == Input::Line;
        let possible = [
            (is_watched, Move::Read(number)),
            (is_watched && dice.below(2) == 0, Move::Read(number)),
            (is_waited_for, Move::Wait(number)),
            (is_fed, Move::Feed(number)),
        ];
        let mut between = Vec::from_iter(possible.into_iter().filter(|it| it.0).map(|it| it.1));
        dice.shuffle(&mut between);
        let last = vec![Move::End(number), Move::Collect(number)];
        Plan {
            times_out,
            moves: [vec![Move::Start(number, command)], between, last].concat().into(),
        }
    }
}

/// The moves that are left for one command.
struct Plan {
    times_out: bool,
    moves: VecDeque<Move>,
}

impl Plan {
    fn waits_for_its_timeout(&self) -> bool {
        self.times_out && matches!(self.moves.front(), Some(Move::End(_)))
    }
}

impl History {
    pub fn commands(&self) -> impl Iterator<Item = (usize, Command)> {
        self.moves.iter().filter_map(|it| match it {
            Move::Start(number, command) => Some((*number, *command)),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_overlap_as_far_as_the_width_allows() {
        for width in [1, 4] {
            let commands = [Command::default(); 30];
            let history = Weave { width, waits: false }.of(&commands, &mut Dice::new(1));
            let under_way = history.moves.iter().scan(0, |count, it| {
                *count += usize::from(matches!(it, Move::Start(..)));
                *count -= usize::from(matches!(it, Move::Collect(_)));
                Some(*count)
            });
            assert_eq!((under_way.max(), history.commands().count()), (Some(width), 30));
        }
    }
}
