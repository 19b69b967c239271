//! The ways in which a check can end short of a pass.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::kind::{Kind, Kinds, Observed};

pub type Checked<T = ()> = Result<T, Stop>;

/// The ids of rows.
pub type Rows = &'static [&'static str];

#[derive(Clone, Debug)]
pub enum Stop {
    Breach(Box<Breach>),
    Blocked(Box<Blocked>),
    Skip(SkipKind, String),
    /// The trial says nothing about the server, as when the machine ran short.
    Undecided(String),
}

#[derive(Clone, Debug)]
pub struct Breach {
    pub expected: String,
    pub observed: String,
    pub basis: Basis,
    pub kinds: Kinds,
    /// A property's smallest failing input, as JSON.
    pub case: Option<String>,
}

/// The server did something wrong before the check got to its own question.
#[derive(Clone, Debug)]
pub struct Blocked {
    /// The rows that ask about that. The check is skipped only if one of them fails.
    pub by: Rows,
    pub basis: Basis,
    /// What it comes to if none does.
    pub otherwise: Stop,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SkipKind {
    /// The tool, the launch or the machine lacks what the row is about.
    Need,
    /// The schema or the adapter declares a restriction, or one was seen beside a control.
    Restriction,
    /// Another row failed, and its fault keeps this one from being judged.
    Blocked,
    /// By the choice of this run, and not for anything about the server.
    LeftOut,
}

/// What a breach rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// A leak, a crash or a wrong result.
    Fact,
    /// A missed upper time bound. Load can cause that, so a calmer trial can clear it.
    Lateness,
    /// A hang: no answer long after any bound.
    Silence,
}

impl Basis {
    pub fn breach(self, expected: impl Display, observed: impl Observed) -> Stop {
        let (kinds, expected, observed) =
            (observed.kinds(), expected.to_string(), observed.to_string());
        Stop::Breach(Box::new(Breach { expected, observed, basis: self, kinds, case: None }))
    }

    /// It is an error unless one of `by` fails.
    pub fn blocked(self, by: Rows, observed: impl Display) -> Stop {
        Stop::Blocked(Box::new(Blocked { by, basis: self, otherwise: undecided(observed) }))
    }
}

pub fn breach(expected: impl Display, observed: impl Observed) -> Stop {
    Basis::Fact.breach(expected, observed)
}

pub fn require(holds: bool, expected: impl Display, observed: impl Observed) -> Checked {
    if holds { Ok(()) } else { Err(breach(expected, observed)) }
}

pub fn blocked<T>(by: Rows, observed: impl Display) -> Checked<T> {
    Err(Basis::Fact.blocked(by, observed))
}

pub fn unmet<T>(need: impl Display) -> Checked<T> {
    Err(Stop::Skip(SkipKind::Need, need.to_string()))
}

pub fn restricted<T>(restriction: impl Display) -> Checked<T> {
    Err(Stop::Skip(SkipKind::Restriction, restriction.to_string()))
}

pub fn undecided(reason: impl Display) -> Stop {
    Stop::Undecided(reason.to_string())
}

impl Stop {
    /// `None` unless the server did something wrong.
    pub fn basis(&self) -> Option<Basis> {
        match self {
            Self::Breach(breach) => Some(breach.basis),
            Self::Blocked(blocked) => Some(blocked.basis),
            Self::Skip(..) | Self::Undecided(_) => None,
        }
    }

    /// Rewords what a breach expected, for a caller that knows better.
    pub fn expecting(mut self, expected: impl Display) -> Self {
        if let Self::Breach(breach) = &mut self {
            breach.expected = expected.to_string();
        }
        self
    }

    /// Leaves a breach to the rows `by`, if one of them fails. Otherwise it stands.
    pub fn unless_failed(self, by: Rows) -> Self {
        match &self {
            Self::Breach(breach) => {
                Self::Blocked(Box::new(Blocked { by, basis: breach.basis, otherwise: self }))
            }
            _ => self,
        }
    }

    /// For lateness that turned out to be a hang, or the other way round.
    pub fn resting_on(mut self, basis: Basis) -> Self {
        match &mut self {
            Self::Breach(breach) => breach.basis = basis,
            Self::Blocked(blocked) => blocked.basis = basis,
            Self::Skip(..) | Self::Undecided(_) => {}
        }
        self
    }
}

/// Says what kind a breach is, and leaves anything else as it is.
pub trait OfKind: Sized {
    fn of_kinds(self, kinds: Kinds) -> Self;

    fn of_kind(self, kind: Kind) -> Self {
        self.of_kinds([kind].into())
    }
}

impl OfKind for Stop {
    fn of_kinds(mut self, kinds: Kinds) -> Self {
        if let Self::Breach(breach) = &mut self {
            breach.kinds.extend(kinds);
        }
        self
    }
}

impl<T> OfKind for Checked<T> {
    fn of_kinds(self, kinds: Kinds) -> Self {
        self.map_err(|stop| stop.of_kinds(kinds))
    }
}

impl Observed for Stop {
    fn kinds(&self) -> Kinds {
        match self {
            Self::Breach(breach) => breach.kinds.clone(),
            Self::Blocked(blocked) => blocked.otherwise.kinds(),
            Self::Skip(..) | Self::Undecided(_) => Kinds::new(),
        }
    }
}

impl From<std::io::Error> for Stop {
    fn from(error: std::io::Error) -> Self {
        crate::base::trouble::consider(&error);
        undecided(format!("the harness failed: {error}"))
    }
}

impl Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Breach(breach) => {
                write!(f, "expected {}; got {}", breach.expected, breach.observed)
            }
            Self::Blocked(blocked) => blocked.otherwise.fmt(f),
            Self::Skip(_, reason) | Self::Undecided(reason) => f.write_str(reason),
        }
    }
}

impl std::error::Error for Stop {}
