//! The ids that may be sent to a server. Any other could name something of the user's.
//!
//! `{handle}`, `{session}` and whatever a set-up call saves are filled only from an `OwnedId`, and
//! this file has every way to get one.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Parts, Source, plain};

/// Above any process id, so that it harms nothing if it is taken for one.
const NO_SUCH_NUMBER: u32 = 2_000_000_011;

#[derive(Clone, PartialEq)]
pub struct OwnedId(Value);

/// Where a reply names what its call has made: an adapter says so, or two such calls showed it.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(transparent)]
pub struct IdSource(Source);

impl OwnedId {
    /// For a job or a session that the caller names.
    pub fn chosen() -> Self {
        static NAMES: AtomicUsize = AtomicUsize::new(1);
        Self(format!("shellproof-{}-{}", std::process::id(), NAMES.fetch_add(1, Relaxed)).into())
    }

    /// For a process that the witness has heard from.
    pub fn of_probe(pid: i32) -> Self {
        Self(pid.into())
    }

    /// One of the same form, which nothing has.
    pub fn unlike(&self) -> Self {
        let Value::String(text) = &self.0 else { return Self(NO_SUCH_NUMBER.into()) };
        let stem = text.trim_end_matches(|it: char| it.is_ascii_digit());
        if text.len() < 16 {
            return Self(format!("{stem}{NO_SUCH_NUMBER}").into());
        }
        let other = |it: char| match it {
            '7' => '3',
            _ if it.is_ascii_hexdigit() => '7',
            _ => it,
        };
        let (start, end) = text.split_at(text.floor_char_boundary(text.len() - 8));
        let changed: String = start.chars().chain(end.chars().map(other)).collect();
        Self(if changed == *text { changed + "7" } else { changed }.into())
    }

    pub fn value(&self) -> &Value {
        &self.0
    }

    /// A bare number names something in every table, and not only in the one that it came from.
    pub fn is_a_number(&self) -> bool {
        plain(&self.0).parse::<u64>().is_ok()
    }
}

impl IdSource {
    /// `replies` answer two calls that each make one thing. `is_new` says whether the reply with
    /// that index is the first to mention a value.
    pub fn confirm(
        source: Source,
        replies: [&Parts; 2],
        is_new: impl Fn(usize, &str) -> bool,
    ) -> Option<Self> {
        let [first, second] = replies.map(|reply| source.read(reply).as_ref().map(plain));
        let (first, second) = first.zip(second)?;
        (first != second && is_new(0, &first) && is_new(1, &second)).then_some(Self(source))
    }

    pub fn read(&self, reply: &Parts) -> Option<OwnedId> {
        // A refusal may have the field too.
        self.0.read(reply).filter(|id| *id != "").map(OwnedId)
    }
}

impl std::fmt::Display for IdSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
