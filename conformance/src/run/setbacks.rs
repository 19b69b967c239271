//! Weighs a verdict against the waits for a rate limit, and the sessions, that it took.

use anyhow::bail;

use crate::base::delays::Setbacks;
use crate::contract::{Basis, Checked, Stop, timing, undecided};
use crate::infer::Survey;
use crate::lab::Lab;
use crate::mcp::Throttle;

const WAITED: &str = "waited for the server's rate limit, and sent again what it refused";
const REOPENED: &str = "the server ended its HTTP session, so a new one was opened";

/// What it leaves undecided is tried again alone.
pub fn weigh(result: Checked, lab: &mut Lab) -> Checked {
    let setbacks = lab.notifier().delays().setbacks();
    if let Some(reason) = setbacks.dead_end {
        return Err(undecided(reason));
    }
    let own = lab.take_note();
    let notes = [setbacks.met_a_limit.then_some(WAITED), setbacks.lost_session.then_some(REOPENED)];
    let notes: Vec<&str> = own.as_deref().into_iter().chain(notes.into_iter().flatten()).collect();
    if !notes.is_empty() {
        lab.note(notes.join("; "));
    }
    let seen = result.as_ref().err().map_or("a pass".into(), Stop::to_string);
    if stall_could_explain(&result, &setbacks, lab) {
        return Err(undecided(format!(
            "a rate limit held a message back for {:.1?} while a command was under way, so this result is not trusted: {seen}\nhint: raise the server's limit, and set --rate just below it",
            setbacks.longest_stall
        )));
    }
    let relies_on_session = setbacks.lost_session_under_way
        || lab.tool().session.is_some()
        || !(lab.tool().setup.is_empty() && lab.target().adapter.setup.is_empty());
    if setbacks.lost_session && relies_on_session && basis_of(&result).is_some() {
        return Err(undecided(format!("{REOPENED}, so this result is not trusted: {seen}")));
    }
    result
}

fn basis_of(result: &Checked) -> Option<Basis> {
    result.as_ref().err()?.basis()
}

fn stall_could_explain(result: &Checked, setbacks: &Setbacks, lab: &Lab) -> bool {
    let harmless = match basis_of(result) {
        Some(Basis::Lateness) => timing::short_pause(),
        Some(_) if lab.timeout().is_ok() => timing::settle_time(),
        // In a longer one, the server's default timeout may do what a check was watching for.
        _ => timing::timeout_grace(),
    };
    setbacks.longest_stall > harmless
}

/// A limit that never lifted must not be learnt as the server's ways.
pub fn weigh_survey(survey: anyhow::Result<Survey>, throttle: &Throttle) -> anyhow::Result<Survey> {
    if let Some(reason) = throttle.dead_end() {
        bail!(reason);
    }
    let mut survey = survey?;
    if let Some(notes) = survey.notes.first_mut().filter(|_| throttle.met_a_limit()) {
        notes.push(format!("{WAITED}; --rate keeps below it"));
    }
    Ok(survey)
}
