//! The ways in which every part of inference runs a command, and reports a dead end.

use std::time::{Duration, Instant};

use anyhow::anyhow;

use super::words;
use crate::adapter::{Mapping, Outcome, Unit};
use crate::contract::{Checked, Stop, timing};
use crate::lab::{Attempt, Call, Lab};

/// Runs a call that a defect may well hang, which calibration must outlast: that gives `None`.
/// A server that does not open says nothing about its format, so that is an error.
pub fn try_out(
    lab: &mut Lab,
    call: Call,
    limit: Duration,
) -> Checked<Option<(Outcome, Vec<String>)>> {
    if lab.server().is_err() {
        lab.dismiss_server();
    }
    let sent = lab.send(call)?;
    let outcome = sent.reply_until(Instant::now() + limit).and_then(|reply| reply.outcome().ok());
    if outcome.is_none() {
        lab.end_all_probes();
        lab.dismiss_server();
    }
    Ok(outcome.zip(sent.leader().map(|leader| leader.facts.args.clone())))
}

/// Waits for the reply, and then for a probe that starts only after it.
pub fn run_to_its_end(lab: &mut Lab, call: Call) -> Checked<Attempt> {
    let sent = lab.send(call)?;
    let outcome = sent.finish()?;
    lab.unclosed.push(outcome.parts.clone());
    let is_final = outcome.is_refusal() || words::CANNOT_FIND.said_in(&outcome.parts.text);
    let limit =
        if is_final { timing::short_pause() } else { timing::promptly() + timing::overtime() };
    let leader = lab.notifier().until(Instant::now() + limit, || sent.leader());
    leader.iter().for_each(|leader| _ = leader.ends_within(timing::promptly()));
    Ok(Attempt { outcome, leader })
}

/// Until its unit is known, a required timeout gets a value that is long in any unit.
pub fn with_some_unit(mut tool: Mapping) -> Mapping {
    if tool.arguments.timeout_unit.is_none() {
        let field = tool.arguments.timeout.as_deref().unwrap_or_default();
        let most = tool.schema()["properties"][field]["maximum"].as_u64().map(|most| most / 1000);
        let unit = if most == Some(0) { Unit::Seconds } else { Unit::Milliseconds };
        tool.limits.max_timeout_seconds = most;
        tool.arguments.timeout_unit = tool.arguments.timeout.as_ref().map(|_| unit);
    }
    tool
}

pub fn with_evidence(lab: &Lab, stop: &Stop) -> anyhow::Error {
    let evidence = lab.evidence();
    let mut message = stop.to_string();
    if matches!(evidence.transcript.http_status, Some(401 | 403)) {
        message += "\nhint: give a token with --header 'Authorization: Bearer ...'";
    }
    if let Some(line) = evidence.transcript.last_heard() {
        message += &format!("\nlast heard: {line}");
    }
    if !evidence.stderr.is_empty() {
        message +=
            &format!("\nthe server's stderr:\n  | {}", evidence.stderr.replace('\n', "\n  | "));
    }
    if let Some(config) = evidence.config {
        message += &format!("\nits config:\n  | {}", config.replace('\n', "\n  | "));
    }
    anyhow!(message)
}
