//! Holds every message of a connection to its form, and remembers the first that departs from it.
//! The message is delivered all the same, so that the fault costs only the row that is about it.

mod output;
mod revision;
mod strict;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub use self::output::OutputSchemas;
pub use self::revision::Revision;
use self::strict::{Departure, Fit};
use super::{Answer, Era};
use crate::base::excerpt::excerpt;
use crate::base::sync::lock;

/// What gives a message its form.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Norm {
    Revision,
    OutputSchema,
}

#[derive(Clone)]
pub struct Malformed {
    pub expected: String,
    pub observed: String,
}

/// The first departure from each norm, in each era.
pub type Departures = BTreeMap<(Era, Norm), Malformed>;

pub struct Inspector {
    era: Era,
    schemas: Arc<OutputSchemas>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    agreed: Option<Revision>,
    departures: Departures,
    has_seen_a_call_result: bool,
}

impl Inspector {
    pub fn new(era: Era, schemas: Arc<OutputSchemas>) -> Self {
        Self { era, schemas, state: Mutex::default() }
    }

    pub fn learn_tools(&self, tools: &[Value]) {
        self.schemas.learn(self.era, tools);
    }

    pub fn agreed(&self) -> Option<Revision> {
        lock(&self.state).agreed
    }

    /// None until a revision is agreed, since a server owes nothing to an era that it lacks.
    pub fn departures(&self) -> Departures {
        let state = lock(&self.state);
        state.agreed.map(|_| state.departures.clone()).unwrap_or_default()
    }

    pub fn departure_from(&self, norm: Norm) -> Option<Malformed> {
        self.departures().remove(&(self.era, norm))
    }

    pub fn has_seen_a_call_result(&self) -> bool {
        lock(&self.state).has_seen_a_call_result
    }

    /// How a result departs from its form, whether or not a revision was agreed.
    pub fn fault_in(&self, method: &str, result: &Value) -> Option<Malformed> {
        self.against_revision(&format!("result of {method}"), |it| it.result(method, result))
    }

    pub(super) fn begin_anew(&self) {
        let mut state = lock(&self.state);
        *state = State { agreed: state.agreed, ..State::default() };
    }

    /// `method` is that of its request, where we know it.
    pub(super) fn see_error(&self, method: Option<&str>, error: &Value) {
        let what = method.map_or("error".into(), |method| format!("error for {method}"));
        self.note(Norm::Revision, self.against_revision(&what, |it| it.error(error)));
    }

    pub(super) fn see_answer(&self, request: &Value, answer: &Answer) {
        let method = request["method"].as_str().unwrap_or_default();
        match answer {
            Answer::Result(result) => self.see_result(method, &request["params"], result),
            Answer::Error(error) => self.see_error(Some(method), error),
            _ => {}
        }
    }

    fn see_result(&self, method: &str, params: &Value, result: &Value) {
        if method == self.era.opening().0 {
            lock(&self.state).agreed = Revision::agreed(self.era, result);
        }
        self.note(Norm::Revision, self.fault_in(method, result));
        if method == "tools/call" && result["resultType"] != "input_required" {
            lock(&self.state).has_seen_a_call_result = true;
            let tool = params["name"].as_str().unwrap_or_default();
            let expected =
                || format!("a result that satisfies the output schema of {}", excerpt(tool, 80));
            let fault = self.schemas.result(self.era, tool, result).err();
            self.note(Norm::OutputSchema, fault.map(|it| it.in_words(expected())));
        }
    }

    /// A server's own request, or a notification.
    pub(super) fn see_call(&self, message: &Value) {
        let method = excerpt(message["method"].as_str().unwrap_or("message"), 80);
        self.note(Norm::Revision, self.against_revision(&method, |it| it.call(message)));
    }

    /// For a fault in what surrounds a result or an error.
    pub(super) fn see_bad_envelope(&self, observed: String) {
        let expected = "replies in the form that MCP requires".into();
        self.note(Norm::Revision, Some(Malformed { expected, observed }));
    }

    fn against_revision(&self, what: &str, fit: impl Fn(Revision) -> Fit) -> Option<Malformed> {
        let revision = self.agreed().unwrap_or(Revision(self.era.version()));
        Some(fit(revision).err()?.in_words(format!("a valid {what} in {}", revision.0)))
    }

    fn note(&self, norm: Norm, fault: Option<Malformed>) {
        if let Some(fault) = fault {
            lock(&self.state).departures.entry((self.era, norm)).or_insert(fault);
        }
    }
}

impl Departure {
    fn in_words(self, expected: String) -> Malformed {
        let problem = excerpt(&self.problem, 200);
        let observed = match self.path.as_str() {
            "" => problem,
            path => format!("at {}: {problem}", excerpt(path, 160)),
        };
        Malformed { expected, observed }
    }
}
