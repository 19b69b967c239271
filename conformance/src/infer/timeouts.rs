//! Learns a timeout's unit, its smallest value, and the words in which it is reported.

use std::time::Duration;

use shellproof_probe::Step;

use super::locate::{Replies, add_flags, raised_in};
use super::trial::try_out;
use crate::adapter::{Mapping, Unit, wording};
use crate::base::excerpt::excerpt;
use crate::contract::{Checked, timing};
use crate::driver::Site;
use crate::lab::{Call, Lab};

/// A timeout of 20 leaves a short command alone if it means seconds, and not if milliseconds.
pub fn find_unit(site: &Site, mapping: &Mapping) -> Checked<Option<Unit>> {
    let Some(field) = &mapping.arguments.timeout else { return Ok(None) };
    let declared = |keyword: &str| mapping.schema()["properties"][field][keyword].as_f64();
    if declared("default").or(declared("minimum")).is_some_and(|number| number >= 1000.0) {
        return Ok(Some(Unit::Milliseconds));
    }
    let value = declared("maximum").map_or(20, |most| 20.min(most as u64));
    let mut lab = Lab::new(site, mapping, &[])?;
    lab.server()?;
    let run_time = timing::settle_time() * 3;
    let call = Call::new([Step::Sleep(run_time)]).raw(field, Some(value.into()));
    let ran_out = lab.attempt(call).is_ok_and(|it| {
        it.outcome.round_trip >= run_time
            && it.leader.is_some_and(|leader| leader.ended_by_itself())
    });
    Ok(Some(if ran_out { Unit::Seconds } else { Unit::Milliseconds }))
}

/// Returns the words in which the server reported it, if it did.
pub fn study(
    site: &Site,
    mapping: &mut Mapping,
    foreign: Option<&Replies>,
) -> Checked<Option<String>> {
    let mut lab = Lab::new(site, mapping, &[])?;
    if mapping.arguments.timeout.is_some() && mapping.limits.min_timeout_seconds.is_none() {
        mapping.limits.min_timeout_seconds = smallest_accepted(&mut lab)?;
        lab.tool_mut().limits = mapping.limits.clone();
    }
    let Ok(timeout) = lab.switch_timeout(timing::short_timeout()) else { return Ok(None) };
    let call = Call::new([Step::Hold]).timeout(timeout).replacing_shell();
    let Some((outcome, _)) = try_out(&mut lab, call, timeout + timing::timeout_grace())? else {
        return Ok(None);
    };
    let mut with_flags = mapping.result.clone();
    add_flags(&mut with_flags, &outcome.parts);
    let raised = || raised_in(&outcome.parts, foreign.filter(|_| !outcome.timed_out)?);
    mapping.result.timed_out = with_flags.timed_out.or_else(raised);
    let words = outcome.parts.everything();
    let is_news =
        |line: &&str| !mapping.result.boilerplate.iter().any(|usual| usual.0.is_match(line));
    let line = words.lines().filter(is_news).filter(|line| wording::timeout().is_match(line));
    let line = line.min_by_key(|line| line.len()).map(|line| {
        let has_the_word = |part: &&str| wording::timeout().is_match(part);
        line.split(",\"").find(has_the_word).filter(|_| line.starts_with('{')).unwrap_or(line)
    });
    Ok(line
        .filter(|_| outcome.timed_out)
        .map(|line| excerpt(line.replace('"', "").trim().trim_end_matches(','), 80)))
}

/// The refusal of a short timeout may sound just like one, so only the witness can tell.
fn smallest_accepted(lab: &mut Lab) -> Checked<Option<u64>> {
    for seconds in [1, 2, 3, 5, 10, 15, 30, 60] {
        let call = Call::new([]).timeout(Duration::from_secs(seconds));
        if try_out(lab, call, timing::patience())?.is_some() {
            return Ok((seconds > 1).then_some(seconds));
        }
    }
    Ok(None)
}
