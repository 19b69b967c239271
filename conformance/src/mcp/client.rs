//! What a check may say to a server.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use super::sender::RequestSender;
use super::{Era, Http, Inbox, Life, Pacer, Runs, Stdio, Transport};
use crate::base::clock;

/// A request that has been sent. It stays the same if the request has to go out again.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub id: u64,
    pub sent: Instant,
}

pub struct Client {
    pub era: Era,
    pub inbox: Arc<Inbox>,
    sender: Arc<RequestSender>,
}

impl Client {
    pub fn new(era: Era, transport: Transport, inbox: Arc<Inbox>, pacer: Arc<Pacer>) -> Self {
        Self { era, sender: RequestSender::new(era, transport, inbox.clone(), pacer), inbox }
    }

    /// For a request that starts no command.
    pub fn request(&self, method: &str, params: Value) -> Ticket {
        self.request_in(self.era, method, params)
    }

    pub fn request_in(&self, era: Era, method: &str, params: Value) -> Ticket {
        self.sender.request(self.inbox.expect_reply(), method, era.params(params), Runs::Nothing)
    }

    /// Makes a tool call that starts a command.
    pub fn start_command(&self, params: Value, runs: Runs) -> Ticket {
        let pacer = &self.sender.pacer;
        let id = self.inbox.expect_reply();
        let ticket = self.sender.request(id, "tools/call", self.era.params(params), runs.clone());
        pacer.watch(&runs);
        // Checks reckon from the moment of sending, so let a refusal play out first.
        if pacer.expects_refusals() {
            let is_taken = || runs.life() != Life::Unseen || self.inbox.answered_at(id).is_some();
            self.inbox.notifier.holds_within(clock::scaled(300), is_taken);
        }
        ticket
    }

    /// Tells what a command is to write, so that its words are never taken for a rate limit.
    pub fn expect_output(&self, output: &str) {
        self.sender.pacer.expect_output(output);
    }

    /// When the request went out for good, which is later than its ticket says after a refusal.
    pub fn sent_at(&self, ticket: Ticket) -> Instant {
        self.sender.resent_at(ticket.id).unwrap_or(ticket.sent)
    }

    pub fn send_raw(&self, line: &str) {
        self.sender.send_aside(&Value::Null, line.into());
    }

    /// Ends the handshake, given the result of the opening request.
    pub fn acknowledge(&self, opened: &Value) {
        if self.era == Era::Legacy {
            self.sender.acknowledge(opened);
        }
    }

    pub fn http(&self) -> Option<&Http> {
        self.sender.http()
    }

    pub fn stdio(&self) -> Option<&Stdio> {
        match &self.sender.transport {
            Transport::Stdio(stdio) => Some(stdio),
            Transport::Http(_) => None,
        }
    }

    pub fn cancel(&self, id: impl Into<Value>) {
        let id = id.into();
        id.as_u64().inspect(|ticket| self.inbox.note_cancelled(*ticket));
        let id = id.as_u64().and_then(|id| self.sender.withdraw(id)).map_or(id, Value::from);
        match self.http() {
            Some(http) if self.era == Era::Modern => http.disconnect(&id),
            _ => self.sender.notify("notifications/cancelled", json!({"requestId": id})),
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.sender.close();
    }
}
