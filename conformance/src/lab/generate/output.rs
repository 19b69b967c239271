//! Output in which every word names its command, its stream and its place.

use shellproof_probe::{Step, Stream};

use super::{Command, Output, Route};

const WORD: usize = 32;
/// Few different letters, since some servers blank out any long word that looks random.
const FILLER: &str = "aaaaaaaaaabbbbbbbbb";
const WIDE_FILLER: &str = "é€😀é€😀a";
/// More than a line reader takes, or a pipe and a usual page hold together.
const MUCH: usize = 400_000;
/// More than one read of a pipe takes.
const SOME: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Word {
    pub command: usize,
    pub stream: Stream,
    pub place: usize,
}

/// What one command writes.
pub struct Written {
    /// In order, each a whole number of words.
    writes: Vec<(Stream, String)>,
    /// How many of them come before its first rest.
    early: usize,
}

impl Written {
    /// `cap` is the one in force, if any is known.
    pub fn by(number: usize, command: Command, cap: Option<usize>) -> Self {
        let stream = Stream::BOTH[usize::from(command.on_stderr)];
        if command.output == Output::InTurn {
            let turn = |turn: usize| {
                let stream = if turn.is_multiple_of(2) { stream } else { stream.other() };
                (stream, word(Word { command: number, stream, place: turn / 2 }, FILLER, '\n'))
            };
            return Self { writes: (0..6).map(turn).collect(), early: 3 };
        }
        let mut first = text(number, stream, command.output, cap.unwrap_or_default());
        let words = first.len() / WORD;
        let early_words = match command.route {
            Route::PageByPage => words.saturating_sub(1),
            Route::WhileRunning => words / 2,
            _ => words.min(1),
        };
        let rest = first.split_off(early_words * WORD);
        Self { writes: vec![(stream, first), (stream, rest)], early: 1 }
    }

    /// The steps before its first rest, and those after it.
    pub fn steps(&self) -> [Vec<Step>; 2] {
        let (early, late) = self.writes.split_at(self.early);
        let step = |(stream, text): &(Stream, String)| match stream {
            Stream::Stdout => Step::Stdout(text.clone()),
            Stream::Stderr => Step::Stderr(text.clone()),
        };
        [early, late].map(|writes| writes.iter().filter(|it| !it.1.is_empty()).map(step).collect())
    }

    pub fn to(&self, stream: Stream) -> String {
        self.writes.iter().filter(|it| it.0 == stream).map(|it| it.1.as_str()).collect()
    }

    pub fn words_on(&self, stream: Stream) -> usize {
        let bytes: usize =
            self.writes.iter().filter(|it| it.0 == stream).map(|it| it.1.len()).sum();
        bytes / WORD
    }
}

fn text(command: usize, stream: Stream, output: Output, cap: usize) -> String {
    let far_over = MUCH.max(cap + SOME);
    let bytes = match output {
        Output::Nothing | Output::InTurn => return String::new(),
        Output::Lines | Output::NoFinalNewline => 2 * WORD,
        Output::ManyLines | Output::LongLine => far_over,
        Output::Wide => SOME,
        Output::UnderCap => cap.saturating_sub(1).max(WORD),
        Output::OverCap => (cap + 1).max(WORD),
    };
    let filler = if output == Output::Wide { WIDE_FILLER } else { FILLER };
    let gap = if output == Output::LongLine { ' ' } else { '\n' };
    let words = (0..bytes / WORD).map(|place| word(Word { command, stream, place }, filler, gap));
    let mut text: String = words.collect();
    // The last word is stretched to the length. Prose may trim white space, so next to the cap
    // the last byte is none.
    text.pop();
    text.extend(std::iter::repeat_n('b', bytes % WORD));
    let is_open = matches!(output, Output::NoFinalNewline | Output::UnderCap | Output::OverCap);
    text + if is_open { "." } else { "\n" }
}

fn word(Word { command, stream, place }: Word, filler: &str, gap: char) -> String {
    format!("zq{:03}{}{place:06}{filler}{gap}", command % 1000, ['o', 'e'][stream as usize])
}

/// In the order in which they stand.
pub fn words_in(text: &str) -> Vec<Word> {
    let word = |rest: &str| {
        let stream = Stream::BOTH[["o", "e"].iter().position(|it| rest.get(3..4) == Some(it))?];
        Some(Word {
            command: rest[..3].parse().ok()?,
            stream,
            place: rest.get(4..10)?.parse().ok()?,
        })
    };
    text.split("zq").skip(1).filter_map(word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_can_be_traced() {
        for &output in Output::ALL {
            for route in [Route::FirstReply, Route::PageByPage] {
                let command = Command { output, route, on_stderr: true, ..Command::default() };
                let written = Written::by(7, command, Some(5000));
                let word = |place| Word { command: 7, stream: Stream::Stderr, place };
                let expected = Vec::from_iter((0..written.words_on(Stream::Stderr)).map(word));
                assert_eq!(words_in(&written.to(Stream::Stderr)), expected, "{output:?}");
            }
        }
    }

    #[test]
    fn output_next_to_the_cap_has_exactly_its_length() {
        let length = |output| {
            let command = Command { output, ..Command::default() };
            Written::by(1, command, Some(4096)).to(Stream::Stdout).trim().len()
        };
        assert_eq!([Output::UnderCap, Output::OverCap].map(length), [4095, 4097]);
    }
}
