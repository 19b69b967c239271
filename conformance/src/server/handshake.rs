//! Opens the protocol, and makes an adapter's set-up calls.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Server;
use crate::adapter::{Parts, SetupCall, fill};
use crate::base::bell;
use crate::base::excerpt::excerpt;
use crate::contract::{Checked, undecided};
use crate::mcp::{Answer, Ticket};

/// How far it has got. It can be taken up again, since a server may hold it back at a gate.
#[derive(Default)]
pub struct Handshake {
    request: OnceCell<Ticket>,
    /// The result of that request, or why there is none.
    result: OnceCell<Result<Value, String>>,
    variables: OnceCell<BTreeMap<String, Value>>,
}

impl Server {
    /// The result of the opening request, once it has come.
    pub fn opened(&self) -> Option<&Value> {
        self.handshake.result.get()?.as_ref().ok()
    }

    /// The placeholders for a call's constants, with what set-up calls have saved.
    pub fn variables(&self) -> BTreeMap<String, Value> {
        self.handshake.variables.get().cloned().unwrap_or_default()
    }

    /// Takes the handshake as far as `limit` allows, and says whether it is done.
    pub fn try_to_open(
        &self,
        limit: Duration,
        setup: &[SetupCall],
        variables: BTreeMap<String, Value>,
    ) -> Checked<bool> {
        let deadline = Instant::now() + limit;
        let handshake = &self.handshake;
        if let Some(result) = handshake.result.get() {
            return result.as_ref().map(|_| true).map_err(undecided);
        }
        if handshake.request.get().is_none() && !self.listens_within(limit) {
            return Ok(false);
        }
        let (method, params) = self.client.era.opening();
        let ticket = *handshake.request.get_or_init(|| self.client.request(method, params));
        let result = match self.reply(ticket, deadline).map(|reply| reply.answer) {
            None => return Ok(false),
            Some(Answer::Result(opened)) if opened.is_object() => Ok(opened),
            Some(other) => Err(format!("the server did not open: {method} got {other}")),
        };
        let opened = handshake.result.get_or_init(|| result).as_ref().map_err(undecided)?;
        self.client.acknowledge(opened);
        let saved = run_setup(setup, variables, |params| self.ask("tools/call", params))?;
        handshake.variables.get_or_init(|| saved);
        Ok(true)
    }

    /// One that has ended counts too, so that the request reports how.
    fn listens_within(&self, limit: Duration) -> bool {
        let Some(http) = self.client.http().filter(|_| self.launched.is_some()) else {
            return true;
        };
        let endpoint = http.endpoint();
        bell::poll(limit, || endpoint.answers() || self.exit().is_some())
    }
}

/// Makes an adapter's set-up calls, and returns `variables` with what they saved.
pub fn run_setup(
    setup: &[SetupCall],
    mut variables: BTreeMap<String, Value>,
    mut call_tool: impl FnMut(Value) -> Checked<Answer>,
) -> Checked<BTreeMap<String, Value>> {
    for call in setup {
        let arguments = fill(&call.arguments.clone().into(), &variables);
        let answer = call_tool(json!({"name": call.tool, "arguments": arguments}));
        let failed = |why: String| undecided(format!("the set-up call to {} {why}", call.tool));
        let parts = Parts::of(answer.map_err(|stop| failed(format!("failed: {stop}")))?);
        let said = excerpt(&parts.everything(), 300);
        if parts.is_error {
            return Err(failed(format!("failed: {said}")));
        }
        for (name, source) in &call.save {
            let value =
                source.read(&parts).ok_or_else(|| failed(format!("gave no {source}: {said}")))?;
            variables.insert(name.clone(), value);
        }
    }
    Ok(variables)
}
