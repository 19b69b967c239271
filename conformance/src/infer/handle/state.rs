//! Finds what tells a running job from one that has ended, given replies in both states.
//!
//! A sign must agree with the witness in every sample. Where none does, the tool has no state.

use serde_json::Value;

use crate::adapter::{Parts, ResultMap, Sign, Source, wording};
use crate::base::regex;
use crate::infer::locate::leaves_of;

const RUNNING: &[&str] =
    &["running", "in progress", "waiting for input", "active", "alive", "busy", "pending"];
const ENDED: &[&str] = &[
    "completed",
    "finished",
    "exited",
    "terminated",
    "killed",
    "stopped",
    "failed",
    "ended",
    "crashed",
    "timed out",
    "exit code",
    "exit status",
];

pub fn add_signs(result: &mut ResultMap, running: &[&Parts], ended: &[&Parts]) {
    let tells = |sign: &Sign, these: &[&Parts], those: &[&Parts]| {
        these.iter().all(|it| sign.shows_in(it)) && !those.iter().any(|it| sign.shows_in(it))
    };
    let is_running = |sign: &Sign| tells(sign, running, ended);
    let is_ended = |sign: &Sign| tells(sign, ended, running);
    let present = |at: Source| Sign { at, is: Vec::new() };
    let leaves: Vec<_> = running.iter().chain(ended).flat_map(|parts| leaves_of(parts)).collect();
    let named = |pattern: &'static regex::Regex| {
        leaves.iter().filter(move |leaf| pattern.is_match(&leaf.key))
    };

    let mut words = named(regex!("(status|state|phase)$")).map(|leaf| {
        let mut is: Vec<Value> = running.iter().filter_map(|it| leaf.source.read(it)).collect();
        is.dedup();
        Sign { at: leaf.source.clone(), is }
    });
    let is_no_end = |sign: &Sign| {
        sign.is.iter().all(|it| it.as_str().is_some_and(|it| !wording::ended().is_match(it)))
    };
    let flags = |pattern| {
        named(pattern).filter(|leaf| leaf.value.is_boolean()).map(|it| present(it.source.clone()))
    };
    result.running = words
        .find(|sign| !sign.is.is_empty() && is_no_end(sign) && is_running(sign))
        .or_else(|| flags(regex!("running|alive|active|busy")).find(is_running));
    if result.running.is_some() {
        return;
    }
    let codes =
        named(regex!("^(exit|return)(code|status)$")).map(|leaf| present(leaf.source.clone()));
    result.ended = flags(regex!("done|finished|complete|exited|ended")).chain(codes).find(is_ended);
    if result.ended.is_none() {
        result.running = in_prose(RUNNING, ended).filter(is_running);
    }
    if !result.tells_state() {
        let mut codes = result.exit_code.iter().cloned().map(present);
        result.ended = in_prose(ENDED, running).filter(is_ended).or_else(|| codes.find(is_ended));
    }
}

/// Any of `words` that `others` do not use.
fn in_prose(words: &[&str], others: &[&Parts]) -> Option<Sign> {
    let is_free = |word: &&str| !others.iter().any(|it| it.text.to_lowercase().contains(word));
    let free: Vec<&str> = words.iter().copied().filter(is_free).collect();
    let pattern = format!(r"(?i)\b({})\b", free.join("|")).try_into().ok()?;
    (!free.is_empty()).then_some(Sign { at: Source::Expression(pattern), is: Vec::new() })
}
