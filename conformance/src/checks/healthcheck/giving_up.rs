//! A port that never gets ready holds the gate for its `timeout`, and no longer.

use std::collections::BTreeSet;

use crate::checks::prelude::*;
use crate::checks::supervision::{Dialling, Gate, TIMEOUT_SETTING, or_declare, policy};
use crate::lab::policy::Readiness;

pub const PARALLEL: Row = Row {
    id: "healthcheck/parallel",
    level: Must,
    tags: &[],
    needs: &[Need::Config, Need::Gate, TIMEOUT_SETTING],
    requirement: "Healthchecks run together: with several ports that never open, the wait is \
                  the longest `timeout`, not the sum.",
    why: "With checks in sequence, three dead ports block the tools for a minute and a half.",
    fix: "Start every healthcheck at once.",
    check: parallel,
};

fn parallel(lab: &mut Lab) -> Checked {
    let longest = policy(lab).durations.nearest(timing::short_timeout() * 2);
    let timeouts = [longest * 3 / 4, longest, longest * 3 / 4, longest / 8];
    let healthchecks = timeouts.map(|timeout| Dialling::giving_up_after(timeout, lab));
    Gate::shut(lab, &healthchecks)?.gives_up_after(lab, longest)
}

pub const GIVES_UP: Row = Row {
    id: "healthcheck/gives-up",
    level: Must,
    tags: &[],
    needs: &[Need::Config, Need::Gate, TIMEOUT_SETTING],
    requirement: "After `timeout` the server logs a line about it, in any words, and serves anyway.",
    why: "The shell is how the model finds out why the helper is down.",
    fix: "When the time is up, log that and open the gate.",
    check: gives_up,
};

fn gives_up(lab: &mut Lab) -> Checked {
    let usual = lines_of_a_success(lab)?;
    let gate = gives_up_on_a_closed_port(lab)?;
    let has_news = || !shapes_of_lines(&gate.server.stderr()).is_subset(&usual);
    let logged = lab.notifier().holds_within(timing::promptly(), has_news);
    let expected = "a line on stderr that a healthcheck which passes late does not get";
    require(logged, expected, quote(&gate.server.stderr())).of_kind(Kind::Absent)
}

/// The plainest case of a timeout.
pub fn gives_up_on_a_closed_port(lab: &mut Lab) -> Checked<Gate> {
    let timeout = policy(lab).durations.nearest(timing::short_timeout());
    let mut gate = Gate::shut(lab, &[Dialling::giving_up_after(timeout, lab)])?;
    or_declare(gate.gives_up_after(lab, timeout), &["durations"])?;
    Ok(gate)
}

/// What the server logs about its start, a failed dial and a call is not about giving up.
pub fn lines_of_a_success(lab: &mut Lab) -> Checked<BTreeSet<String>> {
    let mut gate = Gate::shut(lab, &[Dialling::patient(lab)])?;
    pause(Dialling::usual_interval(lab) + timing::short_pause());
    // Other rows judge whether it opens.
    let _ = gate.opens_with_port(lab, 0);
    pause(timing::settle_time());
    Ok(shapes_of_lines(&gate.server.stderr()))
}

/// Without the times, ports and ids, which differ between any two launches.
pub fn shapes_of_lines(log: &str) -> BTreeSet<String> {
    let shape = |line: &str| {
        let words = line.split(|it: char| !it.is_alphanumeric());
        words.filter(|word| !word.contains(|it: char| it.is_ascii_digit())).collect::<String>()
    };
    log.lines().map(shape).filter(|shape| !shape.is_empty()).collect()
}

pub const HUNG_PROBE: Row = Row {
    id: "healthcheck/hung-probe",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Config, Need::Gate, Need::HttpReadiness, TIMEOUT_SETTING],
    requirement: "With HTTP readiness, a port that accepts and never answers holds the gate no \
                  longer than `timeout`.",
    why: "A tunnel accepts before its far end is up, and most HTTP clients then wait for ever.",
    fix: "Put the deadline around the request too, not only between requests.",
    check: hung_probe,
};

fn hung_probe(lab: &mut Lab) -> Checked {
    let timeout = policy(lab).durations.nearest(timing::short_timeout());
    let dialling =
        Dialling { readiness: Readiness::Http, ..Dialling::giving_up_after(timeout, lab) };
    let (service, port) = dialling.service(lab)?;
    port.accept_silently()?;
    let held = Gate::launch(lab, &[service], vec![port])?.holds_no_longer_than(lab, timeout);
    unless_also(lab, held.map(drop), &["healthcheck/gives-up"], |lab| {
        gives_up_on_a_closed_port(lab).map(drop)
    })
}
