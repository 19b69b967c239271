//! The outcome that a snapshot case fixes, and how an observed one differs from it.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::checks::prelude::*;
use crate::contract::Kinds;

/// Only what is given is compared.
#[derive(Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    pub ran: Option<bool>,
    status: Option<Status>,
    exit_code: Option<u8>,
    stdout: Option<String>,
    stderr: Option<String>,
    cut: Option<Vec<Stream>>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Status {
    Success,
    Failure,
    Timeout,
}

/// One thing that is both given and visible.
struct Pair {
    expected: String,
    observed: String,
    /// What it means if they differ.
    kinds: Kinds,
}

impl Pair {
    fn of_words(
        expected: impl std::fmt::Debug,
        observed: impl std::fmt::Debug,
        kinds: Kinds,
    ) -> Self {
        Self {
            kinds,
            expected: format!("{expected:?}").to_lowercase(),
            observed: format!("{observed:?}").to_lowercase(),
        }
    }

    fn of_cuts(expected: bool, observed: bool) -> Self {
        Self::of_words(
            expected,
            observed,
            [if observed { Kind::FalseCut } else { Kind::SilentCut }].into(),
        )
    }

    fn agrees(&self) -> bool {
        self.expected == self.observed
    }
}

impl Expected {
    /// A shell that outlives a signalled command says so on stderr: that is `shell_speaks`.
    pub fn verify(&self, outcome: &Outcome, ran: bool, shell_speaks: bool) -> Checked {
        let pairs = Vec::from_iter(self.pairs(outcome, ran, shell_speaks));
        if pairs.is_empty() {
            return unmet("the tool's results show nothing that this case fixes");
        }
        let mut diff = String::new();
        for run in pairs.chunk_by(|(_, a), (_, b)| a.agrees() == b.agrees()) {
            if run[0].1.agrees() {
                diff.extend(run.iter().map(|(key, it)| format!("\n  {key}: {}", it.expected)));
            } else {
                diff.extend(run.iter().map(|(key, it)| format!("\n- {key}: {}", it.expected)));
                diff.extend(run.iter().map(|(key, it)| format!("\n+ {key}: {}", it.observed)));
            }
        }
        let differing = pairs.iter().map(|(_, pair)| pair).filter(|pair| !pair.agrees());
        let agrees = pairs.iter().all(|(_, pair)| pair.agrees());
        require(agrees, "the outcome that the case gives", format!("this difference:{diff}"))
            .of_kinds(differing.flat_map(|pair| pair.kinds.clone()).collect())
    }

    fn pairs(&self, outcome: &Outcome, ran: bool, shell_speaks: bool) -> BTreeMap<String, Pair> {
        let mut pairs = BTreeMap::new();
        if let Some(expected) = self.ran {
            pairs.insert("ran".into(), Pair::of_words(expected, ran, Kinds::new()));
        }
        if let Some(expected) = self.status.filter(|_| outcome.tells_status) {
            let observed = status_of(outcome, expected, ran);
            let kinds = kinds_where([
                (expected == Status::Timeout, Kind::TimeoutUntold),
                (observed == Status::Timeout, Kind::TimedOut),
                (observed == Status::Success, Kind::FalseSuccess),
            ]);
            pairs.insert("status".into(), Pair::of_words(expected, observed, kinds));
        }
        if let Some(expected) = self.exit_code.filter(|_| outcome.shows_codes) {
            let observed = outcome.exit_code.map_or("none".into(), |code| code.to_string());
            pairs.insert(
                "exit_code".into(),
                Pair { expected: expected.to_string(), observed, kinds: [Kind::WrongExit].into() },
            );
        }
        for (stream, expected) in Stream::BOTH.into_iter().zip([&self.stdout, &self.stderr]) {
            let is_alone = !(shell_speaks && stream == Stream::Stderr);
            let pair = expected.as_ref().and_then(|text| output(outcome, stream, text, is_alone));
            if let Some(pair) = pair {
                pairs.insert(stream.to_string(), pair);
            }
        }
        let Some(cut) = &self.cut else { return pairs };
        if Stream::BOTH.iter().all(|stream| outcome.own_cut_flag(*stream).is_some()) {
            for stream in Stream::BOTH {
                let pair = Pair::of_cuts(cut.contains(&stream), outcome.admits_cut(stream));
                pairs.insert(format!("{stream} cut"), pair);
            }
        } else {
            let admits_any = Stream::BOTH.iter().any(|stream| outcome.admits_cut(*stream));
            pairs.insert("cut".into(), Pair::of_cuts(!cut.is_empty(), admits_any));
        }
        pairs
    }
}

/// A timeout may stand beside the command's true exit code.
fn status_of(outcome: &Outcome, expected: Status, ran: bool) -> Status {
    // A refusal may list the arguments, the timeout among them.
    let is_refused = !ran && outcome.parts.is_error;
    if outcome.reads_as_success && !(outcome.timed_out && expected == Status::Timeout) {
        Status::Success
    } else if outcome.timed_out && !is_refused {
        Status::Timeout
    } else {
        Status::Failure
    }
}

fn output(outcome: &Outcome, stream: Stream, text: &str, is_alone: bool) -> Option<Pair> {
    let is_exact = is_alone && outcome.is_exact(stream) && outcome.has_own_place(stream);
    // Where a stream has no exact place of its own, only its presence can be seen.
    if !is_exact && text.is_empty() {
        return None;
    }
    let matches = if is_exact { outcome.is(stream, text) } else { outcome.has(stream, text) };
    let expected = quote(text);
    let mut observed = quote(&outcome.output(stream));
    if matches {
        observed.clone_from(&expected);
    } else if observed == expected {
        observed += " (differs in the middle)";
    }
    let is_empty = outcome.output(stream).is_empty();
    let kinds = kinds_where([(true, Kind::WrongOutput), (is_empty, Kind::NoOutput)]);
    Some(Pair { expected, observed, kinds })
}
