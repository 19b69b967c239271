//! Tells a refusal that the server is entitled to from one that only sounds so.

use super::Order;
use crate::adapter::{Mapping, Outcome, Refusal, Request, Variables, wording};

/// For a command that was not seen to run. `is_ours` says that no one else uses the server.
pub fn explain(tool: &Mapping, order: &Order, outcome: &Outcome, is_ours: bool) -> Option<Refusal> {
    let said = outcome.parts.everything();
    let is_declared = tool.result.refusal_wording.as_ref().is_some_and(|own| own.0.is_match(&said));
    let is_full = wording::at_capacity().is_match(&said);
    if !(is_declared || is_full || outcome.sounds_like_policy || outcome.is_refusal()) {
        return None;
    }
    let is_deliberate = !outcome.parts.is_internal_error;
    let has_jobs = tool.handle.is_some() || tool.session.is_some();
    Some(if is_declared {
        Refusal::Restricted("the adapter declares such refusals")
    } else if breaks_the_schema(tool, &order.request) {
        Refusal::Restricted("the tool's schema rules the call out")
    } else if is_deliberate && outcome.sounds_like_policy && is_screened(tool, order) {
        Refusal::Restricted(
            "the server's policy refused it; loosen that with --env or its arguments",
        )
    } else if is_deliberate && is_full && order.is_beside_others {
        Refusal::Restricted("the server's limit on commands at once refused it")
    } else if is_full && (has_jobs || !is_ours) {
        Refusal::ForWantOfRoom
    } else if is_full || outcome.sounds_like_policy {
        Refusal::Unconfirmed
    } else {
        return None;
    })
}

/// Whether it asks for more than the bare probe, of a kind that the server was seen to screen.
fn is_screened(tool: &Mapping, Order { request, is_bare, .. }: &Order) -> bool {
    (tool.screens.commands && !is_bare) || (tool.screens.variables && !request.env.is_empty())
}

/// In a way in which a plain call does not.
fn breaks_the_schema(tool: &Mapping, request: &Request) -> bool {
    let Ok(schema) = jsonschema::validator_for(&tool.listing["inputSchema"]) else { return false };
    let faults = |request: &Request| {
        schema.iter_errors(&tool.params(request, &Variables::default())["arguments"]).count()
    };
    let argv = request.argv.iter().take(2).cloned().collect();
    faults(request) > faults(&Request { argv, ..Request::default() })
}
