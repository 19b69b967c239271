//! The `protocol` area: the server speaks MCP in a way that real hosts can use.

mod handshake;
mod listing;
mod mistakes;
mod results;
mod stream;

pub use self::stream::nothing_but_json_rpc;
use super::prelude::*;
use crate::mcp::{Malformed, Norm};

pub const ROWS: &[Row] = &[
    handshake::HANDSHAKE,
    stream::CLEAN_STDOUT,
    stream::SOCKET_STDIO,
    results::OUTPUT_SCHEMA,
    mistakes::UNKNOWN_CALL,
    mistakes::BAD_ARGUMENTS,
    listing::NOT_READ_ONLY,
    listing::ANNOTATIONS,
    results::BOTH_HALVES,
    listing::PORTABLE_TOOL,
    mistakes::GARBAGE_LINE,
    handshake::DISCOVER_FIRST,
    stream::NO_LATE_PROGRESS,
    results::VALID_UNICODE,
    handshake::PING,
];

/// The row that a run gives every departure from a norm, whichever check drew the message.
pub fn row_about(norm: Norm) -> &'static str {
    match norm {
        Norm::Revision => handshake::HANDSHAKE.id,
        Norm::OutputSchema => results::OUTPUT_SCHEMA.id,
    }
}

pub fn well_formed(fault: Option<Malformed>) -> Checked {
    fault.map_or(Ok(()), |Malformed { expected, observed }| Err(breach(expected, observed)))
}

fn validator(schema: &Value, kind: &str) -> Checked<jsonschema::Validator> {
    jsonschema::validator_for(schema)
        .map_err(|error| breach(format!("a valid {kind} schema"), quote(&error.to_string())))
}
