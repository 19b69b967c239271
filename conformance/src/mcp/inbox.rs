//! Sorts what a server sends, keeps a bounded part of it, and writes the transcript.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::buffer::{Intake, MessageBuffer, Received, SHOWN_BYTES};
use super::features::answer_request;
use super::sender::RequestSender;
use super::transcript::{Kind, Transcript};
use super::{Answer, Inspector, Reply};
use crate::base::excerpt::excerpt;
use crate::base::notifier::Notifier;
use crate::base::sync::lock;
use crate::base::words::text_of;

/// Once the replies that no check has taken come to this, no further one is kept.
const MAX_HELD_BYTES: usize = 32 << 20;
/// The sender's ids lie above this, so that it never takes one that `next_id` has foretold.
const COURIERS_IDS: u64 = 1_000_000;
/// The only revision that has them.
const REVISION_WITH_BATCHES: &str = "2025-03-26";

#[derive(Default)]
struct State {
    requests: u64,
    couriers_requests: u64,
    /// The ticket of each id that the server has yet to answer.
    open: HashMap<u64, u64>,
    /// Tickets with no final answer, and since when.
    awaited: HashMap<u64, Instant>,
    /// With how long each took.
    replies: HashMap<u64, (Reply, Duration)>,
    /// Of those, the ones that were cancelled, and may never be answered.
    cancelled: HashSet<u64>,
    root: String,
    /// Progress tokens equal their request's ticket.
    late_progress: bool,
    junk: Option<String>,
    bad_unicode: Option<String>,
    closed: Option<String>,
    transcript: Transcript,
}

pub struct Inbox {
    state: Mutex<State>,
    pub notifier: Notifier,
    pub inspector: Inspector,
    /// Where long messages wait while they arrive.
    folder: PathBuf,
    intake: Intake,
    sender: OnceLock<Weak<RequestSender>>,
}

impl Inbox {
    pub fn new(notifier: Notifier, folder: PathBuf, inspector: Inspector) -> Arc<Self> {
        let state = State { root: text_of(&folder), ..State::default() }.into();
        let (intake, sender) = Default::default();
        Arc::new(Self { state, notifier, inspector, folder, intake, sender })
    }

    /// Names the folder with which `roots/list` is answered.
    pub fn offer_root(&self, folder: &str) {
        lock(&self.state).root = folder.into();
    }

    /// Whether the server is still there and has answered all that is still wanted.
    pub fn is_idle(&self) -> bool {
        let state = lock(&self.state);
        state.awaited.keys().all(|it| state.cancelled.contains(it)) && state.closed.is_none()
    }

    /// Such a reply has come after its check stopped waiting.
    pub fn holds_a_reply_that_took(&self, least: Duration) -> bool {
        lock(&self.state).replies.values().any(|(_, took)| *took >= least)
    }

    /// Whether a message is on its way in. A long one may wait for others to be parsed.
    pub fn is_receiving(&self) -> bool {
        Arc::strong_count(&self.intake) > 1
    }

    pub fn why_closed(&self) -> Option<String> {
        lock(&self.state).closed.clone()
    }

    /// Forgets what concerns only the check that is over.
    pub fn begin_anew(&self) {
        let mut state = lock(&self.state);
        state.replies.clear();
        state.late_progress = false;
        state.bad_unicode = None;
        state.transcript = Transcript::default();
        self.inspector.begin_anew();
    }

    /// Whether each request has taken one message each way.
    pub fn is_plain(&self) -> bool {
        lock(&self.state).couriers_requests == 0
    }

    pub fn next_id(&self) -> u64 {
        lock(&self.state).requests + 1
    }

    pub fn answered_at(&self, ticket: u64) -> Option<Instant> {
        lock(&self.state).replies.get(&ticket).map(|(reply, _)| reply.at)
    }

    pub fn take(&self, ticket: u64) -> Option<Reply> {
        lock(&self.state).replies.remove(&ticket).map(|(reply, _)| reply)
    }

    /// The first thing on the protocol stream that was not JSON-RPC.
    pub fn junk(&self) -> Option<String> {
        lock(&self.state).junk.clone()
    }

    /// The first place that was not Unicode, since this was last asked.
    pub fn take_bad_unicode(&self) -> Option<String> {
        lock(&self.state).bad_unicode.take()
    }

    pub fn saw_late_progress(&self) -> bool {
        lock(&self.state).late_progress
    }

    pub fn transcript(&self) -> Transcript {
        lock(&self.state).transcript.clone()
    }

    pub fn close(&self, reason: &str) {
        let mut state = lock(&self.state);
        state.closed = Some(reason.into());
        for ticket in state.awaited.clone().into_keys() {
            state.lose(ticket, reason);
        }
        drop(state);
        self.notifier.notify();
    }
}

/// For the transports and the sender.
impl Inbox {
    pub(super) fn report_to(&self, sender: &Arc<RequestSender>) {
        self.sender.get_or_init(|| Arc::downgrade(sender));
    }

    pub(super) fn buffer(&self) -> MessageBuffer {
        MessageBuffer::new(self.folder.clone(), Arc::downgrade(&self.intake))
    }

    pub(super) fn root(&self) -> String {
        lock(&self.state).root.clone()
    }

    /// Gives out the next ticket, which is also its request's first id.
    pub(super) fn expect_reply(&self) -> u64 {
        let mut state = lock(&self.state);
        state.requests += 1;
        let ticket = state.requests;
        state.expect(ticket)
    }

    /// The same for a request that no check made.
    pub(super) fn expect_own_reply(&self) -> u64 {
        let mut state = lock(&self.state);
        let ticket = state.couriers_id();
        state.expect(ticket)
    }

    /// A new id for a ticket, if that is still awaited: no id may be used twice.
    pub(super) fn expect_again(&self, ticket: u64) -> Option<u64> {
        let mut state = lock(&self.state);
        state.awaited.get(&ticket)?;
        let id = state.couriers_id();
        state.open.insert(id, ticket);
        Some(id)
    }

    pub(super) fn note_cancelled(&self, ticket: u64) {
        lock(&self.state).cancelled.insert(ticket);
    }

    pub(super) fn awaits(&self, id: u64) -> bool {
        lock(&self.state).open.contains_key(&id)
    }

    pub(super) fn note_sent(&self, line: &str) {
        lock(&self.state).transcript.record(Kind::Sent, excerpt(line, SHOWN_BYTES));
    }

    /// Ends the wait for `id` with something that is no message of the stream.
    pub(super) fn settle(&self, id: u64, reply: Reply) {
        if self.awaits(id) {
            lock(&self.state).transcript.record(Kind::Noted, reply.answer.to_string());
            self.hand_over(id, reply);
        }
    }

    fn hand_over(&self, id: u64, reply: Reply) {
        let ticket = lock(&self.state).open.remove(&id);
        if let Some((ticket, sender)) = ticket.zip(self.sender.get().and_then(Weak::upgrade)) {
            sender.hear(ticket, reply);
        }
    }

    /// Takes a ticket's final answer.
    pub(super) fn keep(&self, ticket: u64, reply: Reply) {
        lock(&self.state).keep(ticket, reply);
        self.notifier.notify();
    }

    /// Takes one line, known to answer `request` if that is given. Returns what to send back.
    pub(super) fn receive(&self, line: Received, request: Option<u64>) -> Option<Value> {
        let _until_sorted = self.intake.clone();
        let response = match line {
            Received::Oversized => {
                // Its id may lie hundreds of megabytes ahead.
                let all = || lock(&self.state).open.keys().copied().collect();
                for id in request.map_or_else(all, |id| vec![id]) {
                    self.settle(id, Answer::Oversized.into());
                }
                None
            }
            Received::Dropped(cause) => {
                self.close(&cause);
                None
            }
            Received::Read { shown, message, in_memory, bad_unicode } => {
                let mut state = lock(&self.state);
                state.transcript.record(Kind::Heard, shown.clone());
                state.bad_unicode = state.bad_unicode.take().or(bad_unicode);
                drop(state);
                let takes_batches =
                    self.inspector.agreed().is_some_and(|it| it.0 == REVISION_WITH_BATCHES);
                match message.unwrap_or_default() {
                    Value::Array(batch) if takes_batches && !batch.is_empty() => {
                        let share = in_memory / batch.len();
                        let sort = |message| self.sort(message, &shown, share);
                        let responses: Vec<Value> = batch.into_iter().filter_map(sort).collect();
                        (!responses.is_empty()).then(|| responses.into())
                    }
                    message => self.sort(message, &shown, in_memory),
                }
            }
        };
        self.notifier.notify();
        response
    }

    fn sort(&self, message: Value, shown: &str, in_memory: usize) -> Option<Value> {
        let mut state = lock(&self.state);
        let has = |key: &str| message.get(key).is_some();
        if message["jsonrpc"] != "2.0" || !["method", "result", "error"].into_iter().any(has) {
            state.junk.get_or_insert_with(|| shown.to_owned());
            return None;
        }
        if has("method") && !has("result") && !has("error") {
            self.inspector.see_call(&message);
        }
        match (message["method"].as_str(), message.get("id")) {
            (Some(_), Some(_)) => return Some(answer_request(&message, &state.root)),
            (Some("notifications/progress"), None) => {
                let request = message["params"]["progressToken"].as_u64();
                state.late_progress |= request.is_some_and(|id| !state.awaited.contains_key(&id));
            }
            (Some(_), None) => {}
            (None, id) => {
                let id = id.and_then(Value::as_u64).filter(|id| state.open.contains_key(id));
                drop(state);
                if has("result") && has("error") {
                    let observed = "a response with both `result` and `error`";
                    self.inspector.see_bad_envelope(observed.into());
                }
                // The answer to a request is inspected where its method is known.
                let Some(id) = id else {
                    self.inspector.see_error(None, message.get("error")?);
                    return None;
                };
                self.hand_over(id, Reply { in_memory, ..Answer::of(message).into() });
            }
        }
        None
    }
}

impl State {
    fn couriers_id(&mut self) -> u64 {
        self.couriers_requests += 1;
        COURIERS_IDS + self.couriers_requests
    }

    fn expect(&mut self, ticket: u64) -> u64 {
        self.awaited.insert(ticket, Instant::now());
        self.open.insert(ticket, ticket);
        if let Some(reason) = self.closed.clone() {
            self.keep(ticket, Answer::Lost(reason).into());
        }
        ticket
    }

    fn lose(&mut self, ticket: u64, reason: &str) {
        let answer = Answer::Lost(reason.into());
        self.transcript.record(Kind::Noted, answer.to_string());
        self.keep(ticket, answer.into());
    }

    fn keep(&mut self, ticket: u64, mut reply: Reply) {
        let Some(since) = self.awaited.remove(&ticket) else { return };
        self.open.retain(|_, other| *other != ticket);
        let held: usize = self.replies.values().map(|(reply, _)| reply.in_memory).sum();
        if held > MAX_HELD_BYTES {
            let limit = MAX_HELD_BYTES >> 20;
            let cause =
                format!("a check can hold no more than {limit} MiB of the server's replies");
            crate::base::trouble::note(&cause);
            reply = Answer::Lost(cause).into();
        }
        self.transcript.http_status = reply.http.error_status;
        self.replies.insert(ticket, (reply, since.elapsed()));
    }
}
