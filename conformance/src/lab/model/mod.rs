//! Holds a server to the model of a command, on what the generators give.
//!
//! The model is the same for every row. A row chooses the commands, and the kinds of fault that
//! it asks about. Promptness and reaping are left to the rows about them: where a server is
//! waiting for a process, the player lets that go.

mod budget;
mod live;
mod player;
mod result;

use std::cell::Cell;

use self::budget::Budget;
use self::player::Player;
pub use self::player::{Asked, OUT_OF_TIME};
use super::generate::{Command, Dice, Ending, History, Input, Repertoire, Shrinker, Weave, draw};
use super::{Control, Lab};
use crate::contract::{Checked, Kind, timing, unmet};

impl Lab<'_> {
    pub fn repertoire(&self) -> Repertoire<'_> {
        let short = timing::short_timeout();
        let is_soon = self.tool().nearest_timeout(short) <= short * 5 || self.timeout().is_ok();
        let times_out = self.timeout_control() != Control::Nowhere && is_soon;
        Repertoire { tool: self.tool(), cap: self.cap(), times_out }
    }

    pub fn dice(&self) -> Dice {
        Dice::new(self.generation.seed)
    }

    /// Every pair of values that the tool and `is_wanted` allow.
    pub fn draw(&self, dice: &mut Dice, is_wanted: impl Fn(Command) -> bool) -> Vec<Command> {
        let possible = Vec::from_iter(self.repertoire().commands().filter(|it| is_wanted(*it)));
        draw(&possible, self.cases(), dice)
    }

    /// For a row about single commands: runs them one by one, by the row's route and with no input.
    pub fn for_commands(&mut self, asked: &[Kind], is_wanted: impl Fn(Command) -> bool) -> Checked {
        let (repertoire, dice) = (self.repertoire(), &mut self.dice());
        let by_handle = self.reads_by_handle();
        let is_affordable = !(by_handle && repertoire.is_slow_to_hand_back());
        let suits = |it: Command| it.input == Input::Nothing && it.route.is_a_job() == by_handle;
        let commands = self.draw(dice, |it| is_affordable && suits(it) && is_wanted(it));
        let histories = self.weave(&commands, Weave::ONE_BY_ONE, usize::MAX, dice);
        self.for_histories(Some(asked), histories)
    }

    /// Deals `commands` into histories of at most `length`.
    pub fn weave(
        &self,
        commands: &[Command],
        how: Weave,
        length: usize,
        dice: &mut Dice,
    ) -> Vec<History> {
        // A timeout that is set at launch would end all the others too.
        let is_at_launch = self.timeout_control() == Control::AtLaunch;
        let (timed, others): (Vec<Command>, Vec<Command>) =
            commands.iter().partition(|it| is_at_launch && it.ending == Ending::Timeout);
        let groups = others.chunks(length).chain(timed.chunks(length));
        groups.map(|group| how.of(group, dice)).collect()
    }

    pub fn for_histories(&mut self, asked: Asked, histories: Vec<History>) -> Checked {
        if histories.is_empty() && self.generation.replay.is_none() {
            return unmet("the tool can run none of the commands that this row is about");
        }
        let (route, culprit) = (self.route, Cell::default());
        let mut commands_so_far = 0;
        let trees = histories.into_iter().map(|history| Ok(Shrinker::new(history, &culprit)));
        let result = self.for_trees(trees, true, |lab, history: &History| {
            let commands = history.commands().count();
            // So that it can be replayed. While one command is made plainer, the past is no matter.
            if commands_so_far > 0 && commands.max(commands_so_far) > 1 {
                lab.forget_the_past();
            }
            commands_so_far = commands;
            Player::new(lab, asked, &culprit).play(history, Budget::unlimited())
        });
        self.switch_route(route);
        if result.is_ok() {
            self.replay = Default::default();
        }
        result
    }

    /// For a row whose histories are too long to be given as a case.
    pub fn play_each(&mut self, asked: &[Kind], histories: &[History]) -> Checked {
        histories.iter().try_for_each(|history| {
            let budget = if self.wants_slow_cases() {
                Budget::unlimited()
            } else {
                Budget::of(timing::LONGEST_HISTORY)
            };
            let played = Player::new(self, Some(asked), &Cell::default()).play(history, budget);
            self.replay = Default::default();
            played
        })
    }

    fn forget_the_past(&mut self) {
        self.end_all_probes();
        let tool = self.tool();
        let is_closed = tool.closer().is_some() && !tool.has_one_session();
        if !(is_closed && self.driver.sessions.keeps_to_one()) {
            self.dismiss_server();
        }
    }
}
