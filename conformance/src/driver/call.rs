//! Asks a tool for a command.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::Pending;
use super::session::Sessions;
use crate::adapter::{Mapping, Outcome, Parts, Request, ResultMap};
use crate::contract::Checked;
use crate::mcp::{Answer, Life, Runs};
use crate::server::Server;
use crate::witness::SavedScript;

#[derive(Clone)]
pub struct Driver {
    tool: Rc<Mapping>,
    /// What a server may echo without meaning anything by it.
    own_words: String,
    pub sessions: Rc<Sessions>,
}

/// The way by which a command's result is to come, where the tool leaves a choice.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Route {
    /// In the first reply, if that can be made to wait.
    #[default]
    Direct,
    /// All of it through the handle.
    Handle,
}

/// A command, and how to see it through.
pub struct Order {
    pub request: Request,
    pub route: Route,
    /// The script, if the command is the probe.
    pub script: Option<SavedScript>,
    /// The command is the probe, with nothing around it.
    pub is_bare: bool,
    pub wants_progress: bool,
    /// Once the command has ended by itself, close the session or stop the job that holds the rest.
    pub clears_up: bool,
    /// Whether the witness saw other commands alive when this one was asked for.
    pub is_beside_others: bool,
    /// Of output that comes in pages, no more than about this is fetched.
    pub read_limit: usize,
    /// The last line that the script writes in so many words.
    pub last_line: Option<String>,
}

impl Driver {
    pub fn new(tool: Mapping, own_words: String) -> Self {
        Self { tool: Rc::new(tool), own_words, sessions: Rc::default() }
    }

    pub fn tool(&self) -> &Mapping {
        &self.tool
    }

    pub fn tool_mut(&mut self) -> &mut Mapping {
        Rc::make_mut(&mut self.tool)
    }

    pub fn send(&self, server: &Rc<Server>, mut order: Order) -> Checked<Pending> {
        let seat = self.sessions.seat(&self.tool, server, order.script.clone())?;
        let variables = seat.variables.clone().or_chosen("handle");
        let mut gate = None;
        if let Some(handle) = &self.tool.handle {
            let patiently = handle.patiently.as_ref().filter(|_| order.route == Route::Direct);
            let asked = patiently.unwrap_or(&handle.at_once).iter();
            order.request.raw.splice(..0, asked.map(|(name, it)| (name.clone(), Some(it.clone()))));
            // Or a race would decide which reply holds the output.
            gate = order.script.clone().filter(|_| patiently.is_none());
        }
        gate.iter().for_each(SavedScript::hold_back);
        let client = server.client();
        let mut params = self.tool.params(&order.request, &variables);
        if order.wants_progress {
            params["_meta"] = json!({"progressToken": client.inbox.next_id()});
        }
        let ticket = client.start_command(params, witnessed(order.script.clone()));
        Ok(Pending::begin(self.clone(), server, order, seat, variables, ticket, gate))
    }

    /// The outcome of a command that took one request.
    pub fn read(&self, answer: Answer, round_trip: Duration) -> Outcome {
        let outcome = self.read_as(&self.tool.result, Parts::of(answer));
        self.as_shown(outcome.with_round_trip(round_trip))
    }

    pub(super) fn read_as(&self, map: &ResultMap, parts: Parts) -> Outcome {
        Outcome::read(map, parts, &self.own_words, Duration::ZERO)
    }

    pub(super) fn as_shown(&self, mut outcome: Outcome) -> Outcome {
        outcome.tells_status &= outcome.shows_codes || self.tool.tells_status();
        if self.tool.terminal.is_some() { outcome.rendered() } else { outcome }
    }
}

/// So that the wire sends a refused call again only if it did not run.
fn witnessed(script: Option<SavedScript>) -> Runs {
    let Some(script) = script else { return Runs::OtherCommand };
    Runs::Probe(Arc::new(move || match script.leader() {
        None => Life::Unseen,
        Some(_) if script.tree().has_ended() => Life::Ended,
        Some(_) => Life::Alive,
    }))
}
