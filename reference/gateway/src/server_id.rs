//! The number by which callers, tokens and the config name a machine.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Read from text, since that is what a JSON key is.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(try_from = "String")]
pub struct ServerId(pub u64);

impl ServerId {
    pub const FIRST: Self = Self(1);
    /// The largest integer that every JSON client holds exactly.
    const MAX: u64 = (1 << 53) - 1;
}

impl TryFrom<String> for ServerId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse() {
            Ok(id @ 1..=Self::MAX) => Ok(Self(id)),
            _ => Err(format!("{text:.40} is not a server id; use a whole number, 1 or more")),
        }
    }
}

impl fmt::Display for ServerId {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(output)
    }
}
