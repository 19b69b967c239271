//! Drives a tool whose command is one request: its reply is the end, and a notification or a
//! disconnect cancels it.

use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::adapter::{Mapping, Outcome, Parts, Request};
use crate::contract::{Checked, breach};
use crate::mcp::{Answer, Ticket};
use crate::server::Server;

#[derive(Clone)]
pub struct Driver {
    tool: Rc<Mapping>,
    /// What a server may echo without meaning anything by it.
    own_words: String,
}

/// A command that has been asked for. A server that has been dismissed has nothing more to say.
#[derive(Clone)]
pub struct Pending {
    driver: Driver,
    server: Weak<Server>,
    ticket: Ticket,
}

/// The server's last word on a command.
pub struct Ending {
    pub at: Instant,
    pub answer: Answer,
    round_trip: Duration,
    driver: Driver,
}

impl Driver {
    pub fn new(tool: Mapping, own_words: String) -> Self {
        Self { tool: Rc::new(tool), own_words }
    }

    pub fn tool(&self) -> &Mapping {
        &self.tool
    }

    pub fn tool_mut(&mut self) -> &mut Mapping {
        Rc::make_mut(&mut self.tool)
    }

    pub fn send(&self, server: &Rc<Server>, request: &Request, wants_progress: bool) -> Pending {
        let client = server.client();
        let mut params = self.tool.params(request, &server.variables());
        if wants_progress {
            params["_meta"] = json!({"progressToken": client.inbox.next_id()});
        }
        let ticket = client.request("tools/call", params);
        Pending { driver: self.clone(), server: Rc::downgrade(server), ticket }
    }

    pub fn read(&self, answer: Answer, round_trip: Duration) -> Outcome {
        Outcome::read(&self.tool.result, Parts::of(answer), &self.own_words, round_trip)
    }
}

impl Pending {
    pub fn sent_at(&self) -> Instant {
        self.ticket.sent
    }

    pub fn has_ended(&self) -> bool {
        self.server.upgrade().is_none_or(|server| server.has_answered(self.ticket))
    }

    /// It can be taken once.
    pub fn ending_until(&self, deadline: Instant) -> Option<Ending> {
        let reply = self.server.upgrade()?.reply(self.ticket, deadline)?;
        let round_trip = reply.at - self.ticket.sent;
        Some(Ending { at: reply.at, answer: reply.answer, round_trip, driver: self.driver.clone() })
    }

    pub fn cancel(&self) {
        if let Some(server) = self.server.upgrade() {
            server.client().cancel(self.ticket.id);
        }
    }
}

impl Ending {
    pub fn outcome(self) -> Checked<Outcome> {
        if matches!(self.answer, Answer::Lost(_) | Answer::Oversized) {
            return Err(breach("a reply to the call", self.answer));
        }
        Ok(self.driver.read(self.answer, self.round_trip))
    }
}
