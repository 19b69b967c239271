//! How a healthcheck's durations are read, and what stands in for them.

use super::giving_up::gives_up_on_a_closed_port;
use crate::base::clock::poll_interval;
use crate::base::interrupt::interrupted;
use crate::checks::prelude::*;
use crate::checks::supervision::{Dialling, Gate, TIMEOUT_SETTING, or_declare, policy};
use crate::lab::policy::Durations;

pub const DURATIONS: Row = Row {
    id: "healthcheck/durations",
    level: Must,
    tags: &[Lengthy, Parts(2)],
    needs: &[Need::Config, Need::Gate, TIMEOUT_SETTING],
    requirement: "A duration in the declared syntax, Go's unless declared, means what it says. \
                  Where that syntax has units, a bare number stops the launch with an error.",
    why: "Does `timeout: 30` mean seconds or nanoseconds? A guess is wrong for someone.",
    fix: "Parse Go's duration syntax, and refuse a number at start-up.",
    check: durations,
};

fn durations(lab: &mut Lab) -> Checked {
    let syntax = policy(lab).durations;
    let mut judge = || {
        if !matches!(syntax, Durations::Go | Durations::OneUnit) {
            let timeout = syntax.nearest(Duration::from_millis(1900));
            return is_understood(lab, syntax.express(timeout), timeout);
        }
        if lab.takes_next_case() {
            accepts_a_long_timeout(lab, if syntax == Durations::Go { "1m30s" } else { "90s" })?;
            refuses_a_bare_number(lab).of_kind(Kind::Accepted)?;
        }
        let understood = understands_units(lab, syntax);
        unless_also(lab, understood, &["healthcheck/gives-up"], |lab| {
            gives_up_on_a_closed_port(lab).map(drop)
        })
    };
    or_declare(judge(), &["durations"])
}

fn accepts_a_long_timeout(lab: &mut Lab, timeout: &str) -> Checked {
    let mut dialling = Dialling::by_default(lab);
    dialling.interval = Some("250ms".into());
    dialling.timeout = Some(timeout.into());
    let accepted = |stop: Stop| stop.expecting(format!("{timeout:?} and \"250ms\" are accepted"));
    let mut gate = Gate::shut(lab, &[dialling]).map_err(accepted)?;
    gate.stays_shut(lab, timing::settle_time() * 2, &format!("within a timeout of {timeout}"))?;
    gate.opens_with_port(lab, 0)
}

fn understands_units(lab: &mut Lab, syntax: Durations) -> Checked {
    // Either term alone is far too short.
    let written = if syntax == Durations::Go { "1s1500ms" } else { "2500ms" };
    if lab.takes_next_case() {
        is_understood(lab, written.into(), Duration::from_millis(2500))?;
    }
    if lab.takes_next_case() {
        let minute = Dialling { timeout: Some("1m".into()), ..Dialling::patient(lab) };
        // Longer than it would be if the unit were taken for seconds.
        Gate::shut(lab, &[minute])?.stays_shut(
            lab,
            Duration::from_secs(2),
            "within a timeout of 1m",
        )?;
    }
    if !lab.takes_next_case() {
        return Ok(());
    }
    let fraction = is_understood(lab, "1.9s".into(), Duration::from_millis(1900));
    // To refuse one misleads nobody.
    if lab.own_server()?.exit_status().is_some_and(|status| !status.success()) {
        lab.note("a fraction, as in 1.9s, is refused");
        return Ok(());
    }
    fraction
}

fn is_understood(lab: &mut Lab, written: Value, meant: Duration) -> Checked {
    let expected = format!("`timeout: {written}` means {meant:?}");
    let dialling = Dialling { timeout: Some(written), ..Dialling::patient(lab) };
    let timed = Gate::shut(lab, &[dialling]).and_then(|mut gate| gate.gives_up_after(lab, meant));
    timed.map_err(|stop| stop.expecting(expected))
}

fn refuses_a_bare_number(lab: &mut Lab) -> Checked {
    let bare = Dialling { timeout: Some(30.into()), ..Dialling::by_default(lab) };
    let (service, _port) = bare.service(lab)?;
    let server = lab.launch_supervising(&[&service.command])?;
    let expected = "a bare number stops the launch with an error";
    let deadline = Instant::now() + timing::startup();
    let mut knock = None;
    loop {
        require(service.starts().is_empty(), expected, "the command was started")?;
        if let Some(status) = server.exit_status() {
            lab.notifier().holds_within(timing::promptly(), || !server.stderr().is_empty());
            return require(
                !status.success() && !server.stderr().trim().is_empty(),
                expected,
                format!("it ended ({status}) with {}", quote(&server.stderr())),
            );
        }
        // A gateway launches the configured server on first use, and then reports the failure.
        if knock.is_none() && lab.try_to_open(timing::chatter()).unwrap_or(false) {
            knock = Some(lab.send(Call::new([]))?);
        }
        if let Some(sent) = &knock
            && lab.target().url.is_some()
            && sent.has_answered()
        {
            return require(sent.leader().is_none(), expected, "the server runs commands");
        }
        if Instant::now() > deadline || interrupted() {
            return Err(Basis::Silence.breach(expected, "the server is still running"));
        }
        pause(poll_interval());
    }
}

/// A duration left out, and zero where that is declared to mean the same.
fn ways_to_omit(lab: &Lab) -> Vec<Option<Value>> {
    let zero = Some(policy(lab).durations.express(Duration::ZERO));
    if policy(lab).healthcheck.zero_is_default { vec![None, zero] } else { vec![None] }
}

pub const DEFAULT_INTERVAL: Row = Row {
    id: "healthcheck/default-interval",
    level: Must,
    tags: &[],
    needs: &[Need::Config, Need::Gate],
    requirement: "With `interval` omitted or zero, a port that opens late opens the gate within \
                  about 1 s, or the declared default.",
    why: "Most configs give only the port.",
    fix: "Default `interval` to 1 s, and treat zero as absent.",
    check: default_interval,
};

fn default_interval(lab: &mut Lab) -> Checked {
    let bound = policy(lab).healthcheck.default_interval_seconds.0 + timing::about();
    ways_to_omit(lab).into_iter().try_for_each(|interval| {
        let key = if interval.is_some() { "zero_is_default" } else { "default_interval_seconds" };
        let opens = || {
            let mut gate = Gate::shut(lab, &[Dialling { interval, ..Dialling::by_default(lab) }])?;
            gate.stays_shut(lab, timing::settle_time(), "before the port accepts")?;
            gate.ports[0].open()?;
            gate.opens_within(lab, bound, "the port's opening")
        };
        or_declare(opens(), &[&format!("healthcheck.{key}")])
    })
}

pub const DEFAULT_TIMEOUT: Row = Row {
    id: "healthcheck/default-timeout",
    level: Must,
    tags: &[Lengthy, Slow],
    needs: &[Need::Config, Need::Gate],
    requirement: "An omitted or zero `timeout` means 30 s, or the declared default.",
    why: "With no limit, a dead helper blocks every tool for ever.",
    fix: "Default `timeout` to 30 s, and treat zero as absent.",
    check: default_timeout,
};

fn default_timeout(lab: &mut Lab) -> Checked {
    let default = policy(lab).healthcheck.default_timeout_seconds.0;
    ways_to_omit(lab).into_iter().try_for_each(|timeout| {
        let key = if timeout.is_some() { "zero_is_default" } else { "default_timeout_seconds" };
        let timed = Gate::shut(lab, &[Dialling { timeout, ..Dialling::by_default(lab) }])
            .and_then(|mut gate| gate.gives_up_after(lab, default));
        or_declare(timed, &[&format!("healthcheck.{key}")])
    })
}
