//! A timeout can be set, within its range, and has a default.

use super::is_flagged;
use crate::checks::prelude::*;
use crate::lab::Unit;

pub const ROWS: &[Row] = &[SETTABLE, OUT_OF_RANGE, DEFAULT];

const SETTABLE: Row = Row {
    id: "timeout/settable",
    level: Must,
    tags: &[],
    needs: &[Need::NoStopInstead],
    requirement: "A timeout can be set, per call or at launch. Skipped only where a stop \
                  tool takes its place.",
    why: "No single limit suits both `ls` and a release build.",
    fix: "Take a timeout argument. If the server has a launch setting, pass `{timeout}` to it.",
    check: settable,
};

fn settable(lab: &mut Lab) -> Checked {
    let expected = "a timeout argument, or {timeout} or {config} at launch";
    require(lab.timeout_control() != Control::Nowhere, expected, "neither")
        .of_kind(Kind::Absent)?;
    let timeout = lab.switch_timeout(timing::patience())?;
    let outcome = lab.attempt(Call::new([out()]).timeout(timeout))?.must_have_run()?;
    require(
        outcome.has_status(0),
        format!("a call with a timeout of {timeout:?} succeeds"),
        outcome,
    )
    .of_kind(Kind::WrongExit)
}

const OUT_OF_RANGE: Row = Row {
    id: "timeout/out-of-range",
    level: Must,
    tags: &[Lengthy],
    needs: &[Need::TimeoutArgument],
    requirement: "A value past the declared maximum is refused. A huge one, past 2^31 ms too, \
                  is refused or honoured, and never fires early. A negative one does not end the server.",
    why: "A value that is clamped in silence kills a command sooner than the model was told.",
    fix: "Check the range before any arithmetic, and name the limit in the refusal.",
    check: out_of_range,
};

fn out_of_range(lab: &mut Lab) -> Checked {
    let field = lab.tool().arguments.timeout.clone().unwrap_or_default();
    let unit = lab.tool().arguments.timeout_unit;
    if let Some(most) = lab.tool().limits.max_timeout_seconds {
        let Attempt { outcome, leader } =
            lab.attempt(Call::new([]).timeout(Duration::from_secs(most + 1)))?;
        let observed =
            format!("{}: {outcome}", if leader.is_some() { "it ran" } else { "no error" });
        require(
            leader.is_none() && !outcome.reads_as_success,
            format!("a timeout above {most} s is refused"),
            observed,
        )?;
    }
    let (negative, beyond_integers) = match unit {
        Some(Unit::Duration) => {
            (json!("-5s"), [json!("2562047h"), json!("99999999999999999999999h")])
        }
        Some(Unit::SecondsText) => (json!("-5"), [json!(i64::MAX.to_string()), json!("1e300")]),
        _ => (json!(-5), [json!(i64::MAX), json!(1e300)]),
    };
    let what = format!("a timeout of {negative}");
    lab.attempt(Call::new([]).raw(&field, Some(negative)))
        .map_err(|stop| stop.expecting(format!("a reply to {what}")))?;
    lab.still_works(&what)?;
    let overflowing = OVERFLOWING_SECONDS.map(|it| Some(unit?.express(Duration::from_secs(it))));
    for value in overflowing.into_iter().flatten().chain(beyond_integers) {
        let what = format!("a timeout of {value}");
        let expected = format!("{what} is refused or honoured");
        is_refused_or_honoured(lab, Call::new([Hold]).raw(&field, Some(value)), &expected)?;
        lab.still_works(&what)?;
    }
    lab.carries_on("timeouts that are out of range")
}

/// Just past 2^31 and 2^32 milliseconds, and past 2^63 and 2^64 nanoseconds. Where they wrap
/// around, under a second is left.
const OVERFLOWING_SECONDS: [u64; 4] = [2_147_484, 4_294_968, 9_223_372_037, 18_446_744_074];

fn is_refused_or_honoured(lab: &mut Lab, call: Call, expected: &str) -> Checked {
    let sent = lab.send(call)?;
    sent.await_leader(timing::patience());
    let Some(leader) = sent.leader() else {
        let outcome = sent.finish()?;
        // A timer that fires at once is quicker than the probe, and a refusal says "timeout" too.
        let words = outcome.parts.everything();
        let says_so = outcome.timed_out
            && regex!("(?i)timed[ _-]?out|killed|SIGTERM|SIGKILL").is_match(&words)
            && !regex!("(?i)invalid|range|max|at most|too (?:large|big)|must be").is_match(&words);
        let has_fired = says_so || is_flagged(lab, &outcome);
        return require(!has_fired && !outcome.reads_as_success, expected, outcome);
    };
    let wrapped_at_most = Duration::from_secs(1);
    let is_over = || leader.ended().is_some() || sent.has_answered();
    let ended_early = lab.notifier().holds_within(wrapped_at_most, is_over);
    leader.go_on(0);
    let outcome = sent.finish()?;
    require(
        !ended_early,
        expected,
        format!("the call ended after {:.1?}: {outcome}", outcome.round_trip),
    )
}

const DEFAULT: Row = Row {
    id: "timeout/default",
    level: Must,
    tags: &[Lengthy, Slow],
    needs: &[Need::OptionalTimeout],
    requirement: "With no timeout given, the declared default applies; with none declared, the \
                  call ends within 305 s.",
    why: "Models seldom set a timeout.",
    fix: "Apply a default when none is given, and state it in the schema.",
    check: default,
};

fn default(lab: &mut Lab) -> Checked {
    let declared = lab.tool().limits.default_timeout_seconds.map(Duration::from_secs);
    let running = lab.start(Call::new([Hold]))?;
    let outcome = running.expire_after(declared.unwrap_or(timing::LONGEST_DEFAULT_TIMEOUT))?;
    let is_early =
        declared.is_some_and(|declared| outcome.round_trip + timing::ROUNDING < declared);
    let expected = format!("the declared default of {:?}", declared.unwrap_or_default());
    require(!is_early, expected, format!("a reply after {:.1?}", outcome.round_trip))?;
    running.leader.alone().gone("the reply")
}
