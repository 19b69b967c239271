//! The ways in which a check can end short of a pass.

use std::fmt::Display;

pub type Checked<T = ()> = Result<T, Stop>;

#[derive(Clone, Debug)]
pub enum Stop {
    Breach(Box<Breach>),
    /// The row does not apply to this tool, for the given reason.
    Skip(String),
    /// The harness could not decide.
    Undecided(String),
}

#[derive(Clone, Debug)]
pub struct Breach {
    pub expected: String,
    pub observed: String,
    pub basis: Basis,
    /// A process that outlived its call: true, whatever came before and whatever comes after.
    pub is_leak: bool,
    /// A property's smallest failing input, as JSON.
    pub case: Option<String>,
}

/// What a breach rests on, which decides whether it needs confirming.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// A leak or a wrong result: final.
    Fact,
    /// A missed upper time bound, which load alone can cause.
    Lateness,
    /// No answer long after any bound. Load is an unlikely cause, so a later pass proves nothing.
    Silence,
}

impl Basis {
    pub fn breach(self, expected: impl Display, observed: impl Display) -> Stop {
        let expected = expected.to_string();
        let observed = observed.to_string();
        Stop::Breach(Box::new(Breach {
            expected,
            observed,
            basis: self,
            is_leak: false,
            case: None,
        }))
    }
}

pub fn breach(expected: impl Display, observed: impl Display) -> Stop {
    Basis::Fact.breach(expected, observed)
}

pub fn leak(expected: impl Display, observed: impl Display) -> Stop {
    let mut stop = breach(expected, observed);
    if let Stop::Breach(breach) = &mut stop {
        breach.is_leak = true;
    }
    stop
}

pub fn require(holds: bool, expected: impl Display, observed: impl Display) -> Checked {
    if holds { Ok(()) } else { Err(breach(expected, observed)) }
}

pub fn skip<T>(reason: impl Display) -> Checked<T> {
    Err(Stop::Skip(reason.to_string()))
}

pub fn undecided(reason: impl Display) -> Stop {
    Stop::Undecided(reason.to_string())
}

impl Stop {
    /// Rewords what a breach expected, for a caller that knows better.
    pub fn expecting(mut self, expected: impl Display) -> Self {
        if let Self::Breach(breach) = &mut self {
            breach.expected = expected.to_string();
        }
        self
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
            Self::Skip(reason) | Self::Undecided(reason) => f.write_str(reason),
        }
    }
}

impl std::error::Error for Stop {}
