//! Which commands a tool can be asked for.

use super::{Command, Ending, Input, Output, Route};
use crate::adapter::{Handle, Mapping};

/// Above this, a command that writes as much as the cap costs more than it can show.
const LARGEST_CAP: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Repertoire<'a> {
    pub tool: &'a Mapping,
    pub cap: Option<usize>,
    /// Whether a timeout can be set that a check can wait for.
    pub times_out: bool,
}

impl Repertoire<'_> {
    pub fn commands(self) -> impl Iterator<Item = Command> {
        Command::every().into_iter().filter(move |command| self.allows(*command))
    }

    pub fn allows(self, command: Command) -> bool {
        self.writes(command.output)
            && self.takes(command.route)
            && self.ends(command)
            && self.feeds(command)
    }

    /// Whether its input goes through a call about the job, and not through an argument.
    pub fn feeds_by_a_call(self, Command { route, input, ending, .. }: Command) -> bool {
        // The timer would race with that call.
        let has_time = ending != Ending::Timeout;
        input == Input::Line && route.is_a_job() && has_time && self.has(|it| it.input.is_some())
    }

    /// Whether each job costs seconds.
    pub fn is_slow_to_hand_back(self) -> bool {
        self.has(|handle| handle.after_seconds > 0)
    }

    fn has(self, holds: fn(&Handle) -> bool) -> bool {
        self.tool.handle.as_ref().is_some_and(holds)
    }

    fn only_starts(self) -> bool {
        self.has(|handle| handle.patiently.is_none())
    }

    fn writes(self, output: Output) -> bool {
        match output {
            _ if self.tool.shows_a_screen() => output.is_short(),
            // A terminal may wrap it inside a word.
            Output::LongLine => self.tool.terminal.is_none(),
            Output::UnderCap | Output::OverCap => self.cap.is_some_and(|cap| cap <= LARGEST_CAP),
            _ => true,
        }
    }

    fn takes(self, route: Route) -> bool {
        let tool = self.tool;
        match route {
            Route::FirstReply => tool.session.is_none() && !self.only_starts(),
            Route::FirstInSession => tool.closer().is_some() && !tool.has_one_session(),
            Route::LaterInSession => tool.session.is_some(),
            _ => tool.handle.is_some(),
        }
    }

    fn ends(self, Command { ending, route, .. }: Command) -> bool {
        let is_a_job = route.is_a_job() || self.only_starts();
        let is_untimed = self.has(|handle| handle.untimed) || self.is_slow_to_hand_back();
        match ending {
            Ending::Timeout => self.times_out && !(is_a_job && is_untimed),
            Ending::Cancel => !is_a_job && !self.tool.hands_back(),
            Ending::Stop => route.is_a_job() && self.tool.can_stop(),
            _ => true,
        }
    }

    fn feeds(self, command: Command) -> bool {
        command.input == Input::Nothing
            || self.tool.arguments.stdin.is_some()
            || self.feeds_by_a_call(command)
    }
}
