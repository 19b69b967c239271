//! The lists of `words.txt`, which explains their form, and how names and sentences are matched.

use std::ops::Range;

include!(concat!(env!("OUT_DIR"), "/words.rs"));

pub const VERBS: [Words; 8] = [READ, STATUS, WAIT, LIST, INPUT, STOP, CLOSE, OPEN];
const LONGEST_GAP: usize = 4;

#[derive(Clone, Copy)]
pub struct Words(pub &'static [&'static str]);

/// `timeoutSeconds` and `timeout_seconds` both give `timeout`, `seconds`.
pub fn words_of(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in text.chars() {
        if !letter.is_alphanumeric() || (letter.is_uppercase() && !previous.is_uppercase()) {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase().filter(|it| it.is_alphanumeric()));
        previous = letter;
    }
    spaced.split_whitespace().map(String::from).collect()
}

/// Whether it is one of the words that tools about commands are named with.
pub fn is_familiar(word: &str) -> bool {
    let others = [RUN, START, SHELL, SESSION, PROCESS, JOB, COMMAND, STREAM, FILLER, ID_WORD];
    VERBS.iter().chain(&others).any(|list| list.has(word))
}

impl Words {
    /// The place in the list of the first entry that stands in `words`.
    pub fn rank(self, words: &[String]) -> Option<usize> {
        let exceptions = self.0.iter().filter_map(|entry| entry.strip_prefix('!'));
        let void = Vec::from_iter(exceptions.flat_map(|entry| places(entry, words)));
        let counts =
            |at: Range<usize>| !void.iter().any(|it| it.start < at.end && at.start < it.end);
        self.0.iter().position(|entry| places(entry, words).any(counts))
    }

    pub fn among(self, words: &[String]) -> bool {
        self.rank(words).is_some()
    }

    pub fn rank_of(self, word: &str) -> Option<usize> {
        self.rank(&[word.into()])
    }

    pub fn has(self, word: &str) -> bool {
        self.rank_of(word).is_some()
    }

    pub fn said_in(self, text: &str) -> bool {
        self.among(&words_of(text))
    }

    /// Everywhere that an entry stands in `words`.
    pub fn places_in(self, words: &[String]) -> Vec<Range<usize>> {
        self.0.iter().flat_map(|entry| places(entry, words)).collect()
    }
}

fn places(entry: &str, words: &[String]) -> impl Iterator<Item = Range<usize>> {
    (0..words.len()).filter_map(move |at| Some(at..at + length_at_start(entry, &words[at..])?))
}

fn length_at_start(phrase: &str, words: &[String]) -> Option<usize> {
    let (first, rest) = phrase.split_once('_').unwrap_or((phrase, ""));
    let after = |taken| Some(taken + length_at_start(rest, &words[taken..])?);
    match first {
        "" => Some(0),
        "~" => (0..=LONGEST_GAP.min(words.len())).rev().find_map(after),
        _ => words.first().filter(|word| fits(first, word)).and_then(|_| after(1)),
    }
}

fn fits(pattern: &str, word: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == word };
    word.strip_prefix(start).is_some_and(|word| match rest.strip_suffix('*') {
        Some(middle) => word.contains(middle),
        None => word.ends_with(rest),
    })
}
