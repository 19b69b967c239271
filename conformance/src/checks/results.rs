//! The two things that most rows require of a result.

use std::fmt::Display;

use super::prelude::*;

/// Requires this exit code, and `OUT` on stdout.
pub fn gives(outcome: &Outcome, code: u8, expected: impl Display) -> Checked {
    let faults = kinds_where([
        (!outcome.has_status(code), Kind::WrongExit),
        (!outcome.has(Stream::Stdout, OUT), Kind::WrongOutput),
    ]);
    require(faults.is_empty(), expected, outcome).of_kinds(faults)
}

/// Requires `OUT` on stdout, and `ERR` on stderr.
pub fn has_both_streams(outcome: &Outcome, expected: impl Display) -> Checked {
    let has_both = outcome.has(Stream::Stdout, OUT) && outcome.has(Stream::Stderr, ERR);
    require(has_both, expected, outcome).of_kind(Kind::WrongOutput)
}
