//! The terms of the contract: what a row needs, how much it weighs, and what can come of it.

mod kind;
mod need;
mod stop;
pub mod timing;

use serde::{Deserialize, Serialize};

pub use self::kind::{Kind, Kinds, Observed, kinds_where};
pub use self::need::Need;
pub use self::stop::{
    Basis, Breach, Checked, OfKind, Rows, SkipKind, Stop, blocked, breach, require, restricted,
    undecided, unmet,
};

/// Each contract adds rows to the one before it.
pub const NEWEST_CONTRACT: u32 = 3;

/// A run also gives this row every fault that another check sees only on a used server.
pub const USED_SERVER_ID: &str = "history/used-server";

/// What a file means that names no contract.
pub fn first_contract() -> u32 {
    1
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Level {
    Must,
    Should,
}

impl std::fmt::Display for Level {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(if *self == Self::Must { "MUST" } else { "SHOULD" })
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    Warn,
    Skip,
    Error,
}

impl Verdict {
    pub fn is_breach(self) -> bool {
        matches!(self, Self::Fail | Self::Warn)
    }

    /// For sorting, worst first.
    pub fn weight(self) -> usize {
        match self {
            Self::Fail => 0,
            Self::Error => 1,
            Self::Warn => 2,
            Self::Pass => 3,
            Self::Skip => 4,
        }
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

pub fn area_of(id: &str) -> &str {
    id.split('/').next().unwrap_or(id)
}
