//! Opens the protocol, and makes an adapter's set-up calls.

use std::cell::OnceCell;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Server;
use crate::adapter::{
    Mapping, NEW_NAME, Operation, OwnedId, Parts, Placeholders, SetupCall, Variables,
};
use crate::base::excerpt::excerpt;
use crate::base::notifier;
use crate::contract::{Basis, Checked, undecided};
use crate::mcp::{Answer, Ticket};

/// How far it has got. It can be taken up again, since a server may hold it back at a gate.
#[derive(Default)]
pub struct Handshake {
    request: OnceCell<Ticket>,
    /// The result of that request, or why there is none.
    result: OnceCell<Result<Value, String>>,
    variables: OnceCell<Variables>,
}

impl Server {
    /// The result of the opening request, once it has come.
    pub fn opened(&self) -> Option<&Value> {
        self.handshake.result.get()?.as_ref().ok()
    }

    /// The placeholders for a call's constants, with what set-up calls have saved.
    pub fn variables(&self) -> Variables {
        self.handshake.variables.get().cloned().unwrap_or_default()
    }

    /// Takes the handshake as far as `limit` allows, and says whether it is done.
    pub fn try_to_open(
        &self,
        limit: Duration,
        setup: &[SetupCall],
        launch: Placeholders,
    ) -> Checked<bool> {
        let began = Instant::now();
        let handshake = &self.handshake;
        if let Some(result) = handshake.result.get() {
            return result.as_ref().map(|_| true).map_err(undecided);
        }
        if handshake.request.get().is_none() && !self.listens_within(limit) {
            return Ok(false);
        }
        let left = limit.saturating_sub(began.elapsed());
        if let Some(Value::String(folder)) = launch.get("dir") {
            self.client.inbox.offer_root(folder);
        }
        let (method, params) = self.client.era.opening();
        let ticket = *handshake.request.get_or_init(|| self.client.request(method, params));
        let result = match self.reply(ticket, Instant::now() + left).map(|reply| reply.answer) {
            None => return Ok(false),
            Some(Answer::Result(opened)) if opened.is_object() => Ok(opened),
            Some(other) => Err(format!("the handshake failed: {method} got {other}")),
        };
        let opened = handshake.result.get_or_init(|| result).as_ref().map_err(undecided)?;
        self.client.acknowledge(opened);
        let variables = Variables::of_folder(&launch);
        let saved =
            run_setup(&Mapping::default(), setup, variables, |method, it| self.ask(method, it))?;
        handshake.variables.get_or_init(|| saved);
        Ok(true)
    }

    /// One that has ended counts too, so that the request reports how.
    fn listens_within(&self, limit: Duration) -> bool {
        let Some(http) = self.client.http().filter(|_| self.launched.is_some()) else {
            return true;
        };
        let endpoint = http.endpoint();
        notifier::poll(limit, || endpoint.answers() || self.exit().is_some())
    }
}

/// Makes an adapter's set-up calls, and returns `variables` with what they saved.
pub fn run_setup(
    tool: &Mapping,
    setup: &[SetupCall],
    mut variables: Variables,
    mut ask: impl FnMut(&str, Value) -> Checked<Answer>,
) -> Checked<Variables> {
    variables.set_id(NEW_NAME, Some(OwnedId::chosen()));
    for call in setup {
        let answer = if call.method.is_empty() {
            let (name, arguments) = (call.tool.clone(), call.arguments.clone());
            let call = Operation { tool: name, arguments, ..Operation::default() };
            ask("tools/call", tool.params_of(&call, &variables))
        } else {
            ask(&call.method, variables.fill(&call.params.clone().into()).into())
        };
        let failed = |why: String| {
            let observed = format!("the set-up call to {}{} {why}", call.tool, call.method);
            Basis::Fact.blocked(&[], observed)
        };
        let parts = match answer.map_err(|stop| failed(format!("failed: {stop}")))? {
            Answer::Result(data) if !call.method.is_empty() => Parts::of_data(data),
            answer => Parts::of(answer),
        };
        let said = excerpt(&parts.everything(), 300);
        if parts.is_error {
            return Err(failed(format!("failed: {said}")));
        }
        for (name, source) in &call.save {
            let value =
                source.read(&parts).ok_or_else(|| failed(format!("gave no {source}: {said}")))?;
            variables.set_id(name, Some(value));
        }
    }
    Ok(variables)
}
