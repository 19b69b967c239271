//! Finds what tells a running job from one that has ended, given replies in both states.
//!
//! A sign must agree with the witness in every sample. Where none does, the tool has no state.

use crate::adapter::{Parts, ResultMap, Sign, Source, wording};
use crate::infer::locate::{Leaf, leaves_of};
use crate::infer::words::{self, Words};

pub fn add_signs(result: &mut ResultMap, running: &[&Parts], ended: &[&Parts]) {
    let tells = |sign: &Sign, these: &[&Parts], those: &[&Parts]| {
        these.iter().all(|it| sign.shows_in(it)) && !those.iter().any(|it| sign.shows_in(it))
    };
    let is_running = |sign: &Sign| tells(sign, running, ended);
    let is_ended = |sign: &Sign| tells(sign, ended, running);
    let present = |at: &Source| Sign { at: at.clone(), is: Vec::new() };
    let leaves = Vec::from_iter(running.iter().chain(ended).flat_map(|parts| leaves_of(parts)));
    let named = |list: Words| leaves.iter().filter(move |leaf| list.has(&leaf.key));
    let flags = |list| named(list).filter(|it| it.value.is_boolean()).map(|it| present(&it.source));
    let by_its_word = |leaf: &Leaf| {
        let mut is = Vec::from_iter(running.iter().filter_map(|it| leaf.source.read(it)));
        is.dedup();
        let is_a_state = |word: &str| {
            word.len() < 40
                && word.starts_with(char::is_alphabetic)
                && !wording::ended().is_match(word)
        };
        let is_sound = !is.is_empty() && is.iter().all(|it| it.as_str().is_some_and(is_a_state));
        Some(Sign { at: leaf.source.clone(), is }).filter(|sign| is_sound && is_running(sign))
    };
    // In another language a state is known only by being the same word for every running job.
    let is_steady = |sign: &Sign| {
        running.len() > 1 && sign.is.len() == 1 && ended.iter().all(|it| sign.at.read(it).is_some())
    };
    let is_output = |leaf: &&Leaf| {
        ended.iter().any(|it| leaf.source.read(it).is_some_and(|it| it.to_string().contains("zq")))
    };
    let unnamed =
        || leaves.iter().filter(|it| !is_output(it)).filter_map(by_its_word).find(is_steady);
    result.running = named(words::STATE_FIELD)
        .find_map(by_its_word)
        .or_else(|| flags(words::RUNNING_FIELD).find(is_running));
    // Beside a word too, for the states that no sample has shown.
    result.ended = flags(words::ENDED_FIELD).find(is_ended);
    if !result.tells_state() {
        result.running = unnamed();
    }
    if !result.tells_state() {
        result.ended = named(words::CODE_FIELD).map(|leaf| present(&leaf.source)).find(is_ended);
    }
    if !result.tells_state() {
        result.running = in_prose(words::RUNNING_PROSE, ended).filter(is_running);
    }
    if !result.tells_state() {
        let flags = leaves.iter().filter(|it| it.value.is_boolean()).map(|it| &it.source);
        let mut others = flags.chain(&result.exit_code).map(present);
        result.ended = in_prose(words::ENDED_PROSE, running)
            .filter(is_ended)
            .or_else(|| others.find(is_ended));
    }
}

/// Any of `list` that `others` do not use.
fn in_prose(list: Words, others: &[&Parts]) -> Option<Sign> {
    let is_free = |word: &String| !others.iter().any(|it| it.text.to_lowercase().contains(word));
    let free = Vec::from_iter(list.0.iter().map(|it| it.replace('_', " ")).filter(is_free));
    let pattern = format!(r"(?i)\b({})\b", free.join("|")).try_into().ok()?;
    (!free.is_empty()).then_some(Sign { at: Source::Expression(pattern), is: Vec::new() })
}
