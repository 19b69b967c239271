//! What comes of a request.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::buffer::MAX_MESSAGE_BYTES;
use crate::base::excerpt::excerpt;

#[derive(Debug)]
pub enum Answer {
    Result(Value),
    Error(Value),
    /// An HTTP error status without a JSON-RPC reply, and an excerpt of its body.
    Status(u16, String),
    Oversized,
    /// No reply can come any more, for this reason.
    Lost(String),
}

impl Answer {
    pub fn of(mut response: Value) -> Self {
        match response.get_mut("error").map(Value::take).filter(|error| !error.is_null()) {
            Some(error) => Self::Error(error),
            None => Self::Result(response["result"].take()),
        }
    }

    pub fn is_json_rpc(&self) -> bool {
        matches!(self, Self::Result(_) | Self::Error(_))
    }
}

impl std::fmt::Display for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Result(result) => write!(f, "the result {}", excerpt(&result.to_string(), 300)),
            Self::Error(error) => write!(f, "the error {}", excerpt(&error.to_string(), 300)),
            Self::Status(status, body) => write!(f, "HTTP {status} {body}"),
            Self::Oversized => {
                write!(f, "a message too large to read (over {} MiB)", MAX_MESSAGE_BYTES >> 20)
            }
            Self::Lost(reason) => write!(f, "no reply: {reason}"),
        }
    }
}

pub struct Reply {
    pub answer: Answer,
    pub at: Instant,
    pub(super) http: HttpFacts,
    pub(super) in_memory: usize,
}

/// What the head of a refusal said.
#[derive(Default)]
pub(super) struct HttpFacts {
    pub error_status: Option<u16>,
    pub retry_after: Option<Duration>,
    pub session_has_ended: bool,
}

impl From<Answer> for Reply {
    fn from(answer: Answer) -> Self {
        Self { answer, at: Instant::now(), http: HttpFacts::default(), in_memory: 0 }
    }
}
