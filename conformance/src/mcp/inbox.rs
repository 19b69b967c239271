//! Sorts what a server sends, keeps a bounded part of it, and writes the transcript.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

use super::buffer::{MAX_MESSAGE_BYTES, MessageBuffer, Received, SHOWN_BYTES};
use super::transcript::{Kind, Transcript};
use crate::base::bell::Bell;
use crate::base::excerpt::excerpt;
use crate::base::sync::lock;

/// Once the replies that no check has taken come to this, no further one is kept.
const MAX_HELD_BYTES: usize = 32 << 20;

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
    in_memory: usize,
}

#[derive(Default)]
struct State {
    requests: u64,
    awaited: HashSet<u64>,
    replies: HashMap<u64, Reply>,
    /// Progress tokens equal their request's id.
    late_progress: bool,
    junk: Option<String>,
    closed: Option<String>,
    transcript: Transcript,
}

pub struct Inbox {
    state: Mutex<State>,
    pub bell: Bell,
    /// Where long messages wait while they arrive.
    folder: PathBuf,
}

impl Inbox {
    pub fn new(bell: Bell, folder: PathBuf) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), bell, folder })
    }

    pub(super) fn buffer(&self) -> MessageBuffer {
        MessageBuffer::new(self.folder.clone())
    }

    /// Gives out the next request id.
    pub fn expect_reply(&self) -> u64 {
        let mut state = lock(&self.state);
        state.requests += 1;
        let id = state.requests;
        state.awaited.insert(id);
        if let Some(reason) = state.closed.clone() {
            state.settle(id, Answer::Lost(reason), 0);
        }
        id
    }

    /// Whether the server is still there and has answered everything.
    pub fn is_idle(&self) -> bool {
        let state = lock(&self.state);
        state.awaited.is_empty() && state.closed.is_none()
    }

    pub fn next_id(&self) -> u64 {
        lock(&self.state).requests + 1
    }

    pub fn answered_at(&self, id: u64) -> Option<Instant> {
        lock(&self.state).replies.get(&id).map(|reply| reply.at)
    }

    pub fn take(&self, id: u64) -> Option<Reply> {
        lock(&self.state).replies.remove(&id)
    }

    /// The first thing on the protocol stream that was not JSON-RPC.
    pub fn junk(&self) -> Option<String> {
        lock(&self.state).junk.clone()
    }

    pub fn saw_late_progress(&self) -> bool {
        lock(&self.state).late_progress
    }

    pub fn transcript(&self) -> Transcript {
        lock(&self.state).transcript.clone()
    }

    pub fn note_sent(&self, line: &str) {
        lock(&self.state).transcript.record(Kind::Sent, excerpt(line, SHOWN_BYTES));
    }

    pub fn settle(&self, id: u64, answer: Answer) {
        let mut state = lock(&self.state);
        if state.awaited.contains(&id) {
            state.transcript.record(Kind::Noted, answer.to_string());
            state.settle(id, answer, 0);
        }
        drop(state);
        self.bell.ring();
    }

    pub fn close(&self, reason: &str) {
        lock(&self.state).closed = Some(reason.into());
        self.settle_all(|| Answer::Lost(reason.into()));
    }

    fn settle_all(&self, answer: impl Fn() -> Answer) {
        let awaited: Vec<u64> = lock(&self.state).awaited.iter().copied().collect();
        awaited.into_iter().for_each(|id| self.settle(id, answer()));
    }

    /// Takes one line, known to answer `request` if that is given. Returns what to send back.
    pub fn receive(&self, line: Received, request: Option<u64>) -> Option<Value> {
        let response = match (line, request) {
            (Received::Oversized, Some(id)) => {
                self.settle(id, Answer::Oversized);
                None
            }
            // Its id may lie hundreds of megabytes ahead.
            (Received::Oversized, None) => {
                self.settle_all(|| Answer::Oversized);
                None
            }
            (Received::Dropped(cause), _) => {
                self.close(&cause);
                None
            }
            (Received::Read { shown, message, in_memory }, _) => {
                lock(&self.state).sort(&shown, message, in_memory)
            }
        };
        self.bell.ring();
        response
    }
}

impl State {
    fn settle(&mut self, id: u64, mut answer: Answer, mut in_memory: usize) {
        if !self.awaited.remove(&id) {
            return;
        }
        let held: usize = self.replies.values().map(|reply| reply.in_memory).sum();
        if held > MAX_HELD_BYTES {
            let limit = MAX_HELD_BYTES >> 20;
            let cause =
                format!("a check can hold no more than {limit} MiB of the server's replies");
            crate::base::trouble::note(&cause);
            answer = Answer::Lost(cause);
            in_memory = 0;
        }
        self.transcript.http_status = match answer {
            Answer::Status(status, _) => Some(status),
            _ => None,
        };
        self.replies.insert(id, Reply { answer, at: Instant::now(), in_memory });
    }

    fn sort(&mut self, shown: &str, message: Option<Value>, in_memory: usize) -> Option<Value> {
        self.transcript.record(Kind::Heard, shown.into());
        let is_json_rpc = |message: &Value| {
            let kinds = ["method", "result", "error"];
            message["jsonrpc"] == "2.0" && kinds.iter().any(|key| message.get(key).is_some())
        };
        let Some(message) = message.filter(is_json_rpc) else {
            self.junk.get_or_insert_with(|| shown.to_owned());
            return None;
        };
        match (message["method"].as_str(), message.get("id")) {
            (Some("ping"), Some(id)) => {
                return Some(json!({"jsonrpc": "2.0", "id": id, "result": {}}));
            }
            (Some(_), Some(id)) => {
                let error =
                    json!({"code": -32601, "message": "shellproof offers no client features"});
                return Some(json!({"jsonrpc": "2.0", "id": id, "error": error}));
            }
            (Some("notifications/progress"), None) => {
                let request = message["params"]["progressToken"].as_u64();
                self.late_progress |= request.is_some_and(|id| !self.awaited.contains(&id));
            }
            (Some(_), None) => {}
            (None, id) => {
                let id = id?.as_u64()?;
                self.settle(id, Answer::of(message), in_memory);
            }
        }
        None
    }
}
