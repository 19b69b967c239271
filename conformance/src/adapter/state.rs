//! Whether a reply says that its job still runs.

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Parts, ResultMap, Source, is_default, wording};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Running,
    Ended,
    /// Such replies do not say.
    Untold,
}

/// Something that a reply shows in one state and not in the other.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    pub at: Source,
    /// With none, any value but `false` counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is: Vec<Value>,
}

impl Sign {
    pub fn shows_in(&self, parts: &Parts) -> bool {
        self.at
            .read(parts)
            .is_some_and(|value| self.is.contains(&value) || (self.is.is_empty() && value != false))
    }

    fn word_in(&self, parts: &Parts) -> Option<String> {
        self.at.read(parts)?.as_str().map(String::from)
    }
}

impl ResultMap {
    pub fn tells_state(&self) -> bool {
        self.running.is_some() || self.ended.is_some()
    }

    pub(super) fn state_in(&self, parts: &Parts) -> State {
        // A job passes through states that inference may never catch, such as "starting".
        let says =
            |sign: &Sign, words: &Regex| sign.word_in(parts).is_some_and(|it| words.is_match(&it));
        let runs = |sign: &Sign| sign.shows_in(parts) || says(sign, wording::running());
        match (&self.running, &self.ended) {
            (Some(running), _) if runs(running) => State::Running,
            (Some(running), _) if says(running, wording::ended()) => State::Ended,
            (_, Some(ended)) if !ended.shows_in(parts) && !parts.is_error => State::Running,
            (None, None) => State::Untold,
            _ => State::Ended,
        }
    }

    /// Whether the state itself is a word such as `timed_out`.
    pub(super) fn state_is_timeout(&self, parts: &Parts) -> bool {
        let word = self.running.as_ref().and_then(|sign| sign.word_in(parts));
        word.is_some_and(|word| wording::timeout().is_match(&word))
    }
}
