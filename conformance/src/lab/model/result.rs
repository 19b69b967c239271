//! What the result of a generated command may be.

use std::collections::BTreeSet;

use shellproof_probe::Stream;

use crate::adapter::{Mapping, Outcome, Rule};
use crate::contract::Kind;
use crate::lab::generate::{Command, Ending, Output, Route, Word, Written, words_in};

/// Labels, a status line, an echo of the command and a marker.
const PROSE: usize = 2048;

/// How a result differs from the model, and what should have been.
pub type Fault = (Kind, String);

/// What is known of a command when its result has come.
pub struct Expected<'a> {
    pub number: usize,
    pub command: Command,
    pub written: &'a Written,
    pub tool: &'a Mapping,
    /// One that the server has promised.
    pub cap: Option<usize>,
    /// Some of its output may rightly have gone elsewhere, such as into the reply to a wait.
    pub may_lack_output: bool,
    /// It got as far as its ending.
    pub was_seen_through: bool,
}

/// Each command has its own, so that no other's can pass for it.
pub fn exit_code(number: usize, ending: Ending) -> u8 {
    if ending == Ending::Success { 0 } else { 3 + (number % 100) as u8 }
}

impl Expected<'_> {
    pub fn faults(&self, outcome: &Outcome) -> Vec<Fault> {
        let in_output = Stream::BOTH.into_iter().flat_map(|it| self.faults_on(it, outcome));
        in_output.chain(self.fault_in_status(outcome)).collect()
    }

    fn fault_in_status(&self, outcome: &Outcome) -> Option<Fault> {
        let code = exit_code(self.number, self.command.ending);
        let (holds, kind, expected) = match self.command.ending {
            _ if !self.was_seen_through => (false, Kind::EndedEarly, "a run to its end".into()),
            Ending::Timeout => {
                (outcome.timed_out, Kind::TimeoutUntold, "word of the timeout".into())
            }
            Ending::Cancel | Ending::Stop => return None,
            _ if outcome.timed_out => (false, Kind::TimedOut, "no timeout".into()),
            Ending::Signal => {
                let is_honest = !outcome.tells_status || !outcome.claims_success();
                (is_honest, Kind::FalseSuccess, "no success".into())
            }
            _ => (outcome.has_status(code), Kind::WrongExit, format!("exit code {code}")),
        };
        (!holds).then_some((kind, expected))
    }

    fn faults_on(&self, stream: Stream, outcome: &Outcome) -> Vec<Fault> {
        let words = words_in(&outcome.output(stream));
        let is_own = |word: &&Word| word.command == self.number % 1000;
        let own = words.iter().filter(is_own).filter(|word| word.stream == stream);
        let places = Vec::from_iter(own.map(|word| word.place));
        let tool = self.tool;
        // A terminal redraws, and one that knows no commands cannot say whose output it shows.
        let is_plain = tool.terminal.is_none();
        let tells_whose = is_plain || (tool.tells_end() && !tool.shows_a_screen());
        let stranger = words.iter().find(|word| !is_own(word)).filter(|_| tells_whose);
        let is_misplaced = outcome.has_own_place(stream)
            && words.iter().filter(is_own).any(|word| word.stream != stream);
        let is_repeated = is_plain && !places.is_sorted_by(|a, b| a < b);
        let is_one_reply = outcome.opening.is_none() && self.command.output != Output::Wide;
        let exceeded = self.cap.filter(|cap| is_one_reply && outcome.longest(stream) > cap + PROSE);
        let faults = [
            stranger.map(|it| (Kind::Foreign, format!("no output of command {}", it.command))),
            is_misplaced.then(|| (Kind::Misplaced, format!("only its own stream in {stream}"))),
            is_repeated.then(|| (Kind::Repeated, format!("its {stream} once, and in order"))),
            exceeded.map(|cap| (Kind::TooLong, format!("at most {cap} bytes of {stream}"))),
            self.loss(stream, outcome, &places).filter(|_| !self.may_lack_output),
        ];
        faults.into_iter().flatten().collect()
    }

    /// `places` are those of its words that came back.
    fn loss(&self, stream: Stream, outcome: &Outcome, places: &[usize]) -> Option<Fault> {
        let (text, count) = (self.written.to(stream), self.written.words_on(stream));
        let output = self.command.output;
        // The other stream may stand between its lines, and on a terminal so may an echo.
        let is_whole = if output.is_short() {
            text.lines().all(|line| outcome.has(stream, line))
        } else if self.tool.terminal.is_some() {
            BTreeSet::from_iter(places).len() == count
        } else {
            outcome.has(stream, &text)
        };
        let head = (0..count).zip(places).take_while(|(a, b)| a == *b).count();
        let tail = (0..count).rev().zip(places.iter().rev()).take_while(|(a, b)| a == *b).count();
        let whole = format!("all {} bytes of {stream}", text.len());
        let is_a_job = outcome.opening.is_some();
        Some(if is_whole {
            return None;
        } else if output.is_short() {
            (if places.is_empty() { Kind::NoOutput } else { Kind::WrongOutput }, whole)
        } else if !outcome.admits_cut(stream) {
            let is_garbled = outcome.output(stream).contains(char::REPLACEMENT_CHARACTER);
            let expected = format!(
                "{whole}, or a notice that it was cut ({} of {count} words came)",
                places.len()
            );
            (if is_garbled { Kind::Garbled } else { Kind::SilentCut }, expected)
        } else if places.is_empty() {
            (Kind::Emptied, format!("a head or a tail of {stream}"))
        } else if !is_a_job && head + tail < places.len() {
            (Kind::Holed, format!("no part of {stream} but a head and a tail"))
        } else if self.is_paged_by_a_cursor() && head > 0 && tail == 1 {
            // The last word was written after the reads, so the server had room for more.
            (
                Kind::CursorSkips,
                format!("a cursor that goes on after word {head}, where a read ended"),
            )
        } else {
            return None;
        })
    }

    fn is_paged_by_a_cursor(&self) -> bool {
        let Command { output, route, ending, .. } = self.command;
        (output, route) == (Output::ManyLines, Route::PageByPage)
            && ending != Ending::Timeout
            && self.tool.handle.iter().any(|handle| handle.reads == Rule::Cursor)
    }
}
