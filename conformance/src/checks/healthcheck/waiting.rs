//! The gate stays shut until every port is ready, and does nothing else.

use crate::checks::prelude::*;
use crate::checks::shutdown::exits_within;
use crate::checks::supervision::{Dialling, Gate, Service, or_declare, policy};
use crate::lab::policy::Readiness;

pub const GATES: Row = Row {
    id: "healthcheck/gates",
    level: Must,
    tags: &[],
    needs: &[Need::Config, Need::Gate],
    requirement: "No tool command runs until the port accepts, or with HTTP readiness answers 200, \
                  and one runs promptly after.",
    why: "The first query would otherwise race the tunnel that it needs.",
    fix: "Make tool calls wait until every healthcheck is over.",
    check: gates,
};

fn gates(lab: &mut Lab) -> Checked {
    for &readiness in &policy(lab).healthcheck.readiness {
        let mut gate = Gate::shut(lab, &[Dialling { readiness, ..Dialling::patient(lab) }])?;
        let shut = gate.stays_shut(lab, timing::short_timeout(), "before the port accepts");
        or_declare(shut, &["healthcheck.readiness"])?;
        if readiness == Readiness::Http {
            gate.ports[0].answer_with(503)?;
            let watch = Dialling::usual_interval(lab) + timing::about();
            gate.stays_shut(lab, watch, "while the port answers 503").of_kind(Kind::Accepted)?;
        }
        gate.opens_with_port(lab, 0)?;
    }
    outlasts_the_command(lab)
}

/// `docker compose up -d` exits with 0 long before its port opens.
fn outlasts_the_command(lab: &mut Lab) -> Checked {
    let mut service = Service::new(lab, [Hold], None)?;
    // Where it would be restarted, its exit is a failure like any other.
    if service.starts_allowed != Some(1) || policy(lab).restart.quick_exit_seconds.is_some() {
        return Ok(());
    }
    let port = Dialling::patient(lab).attach_to(&mut service)?;
    let mut gate = Gate::launch(lab, &[service], vec![port])?;
    let command = Tree::from_iter(gate.leader.clone());
    command.go_on();
    command.await_end(timing::patience());
    let when = "before the port accepts, also once the command has exited with 0";
    gate.stays_shut(lab, timing::about(), when)?;
    gate.opens_with_port(lab, 0)
}

pub const WAITS_FOR_ALL: Row = Row {
    id: "healthcheck/waits-for-all",
    level: Must,
    tags: &[Lengthy, Parts(2), Property],
    needs: &[Need::Config, Need::Gate],
    requirement: "With several healthchecks, the slowest opens the gate.",
    why: "The database being up says nothing about the cache.",
    fix: "Join all the healthchecks; do not race them.",
    check: waits_for_all,
};

fn waits_for_all(lab: &mut Lab) -> Checked {
    lab.fewer_cases(8);
    // The order in which the ports open.
    let orders = (2..=4usize).prop_flat_map(|count| {
        proptest::prelude::Just((0..count).collect::<Vec<_>>()).prop_shuffle()
    });
    lab.for_all(orders, [vec![0, 1], vec![1, 0]], |lab, order| {
        let mut gate = Gate::shut(lab, &vec![Dialling::patient(lab); order.len()])?;
        let port = |index: usize| {
            gate.ports.get(index).ok_or_else(|| undecided("--case names no such port"))
        };
        let Some((last, others)) = order.split_last() else {
            return Err(undecided("--case names no port"));
        };
        others.iter().try_for_each(|index| port(*index)?.open())?;
        port(*last)?;
        gate.stays_shut(
            lab,
            Dialling::usual_interval(lab) + timing::about(),
            "while one port is closed",
        )?;
        gate.opens_with_port(lab, *last)
    })
}

pub const RETRIES: Row = Row {
    id: "healthcheck/retries",
    level: Must,
    tags: &[],
    needs: &[Need::Config, Need::Gate],
    requirement: "A port that opens late opens the gate within about `interval`.",
    why: "Every extra second at the gate is felt on the first call.",
    fix: "Dial again after `interval`, without backing off.",
    check: retries,
};

fn retries(lab: &mut Lab) -> Checked {
    let mut gate = Gate::shut(lab, &[Dialling::patient(lab)])?;
    // Just after a dial that the default interval, or a backoff, would have made.
    let default = policy(lab).healthcheck.default_interval_seconds.0;
    let dial = (default * 2).clamp(Duration::from_secs(2), Duration::from_secs(10));
    pause_until(gate.began + dial + timing::short_pause());
    gate.stays_shut(lab, Duration::ZERO, "before the port accepts")?;
    gate.ports[0].open()?;
    let bound = Dialling::usual_interval(lab) + timing::about();
    or_declare(gate.opens_within(lab, bound, "the port's opening"), &["durations"])
}

pub const OPTIONAL: Row = Row {
    id: "healthcheck/optional",
    level: Must,
    tags: &[],
    needs: &[Need::Config, Need::Gate],
    requirement: "A command with no healthcheck, or an empty `before`, delays nothing.",
    why: "Most helpers need no waiting for.",
    fix: "Gate on healthchecks only, never on a command's exit.",
    check: optional,
};

fn optional(lab: &mut Lab) -> Checked {
    let service = Service::new(lab, [Hold], None)?;
    for services in [&[service][..], &[]] {
        let mut gate = Gate::launch(lab, services, Vec::new())?;
        gate.opens_within(lab, timing::promptly(), "the server's start")?;
    }
    Ok(())
}

pub const NOT_THE_PROCESS: Row = Row {
    id: "healthcheck/not-the-process",
    level: Must,
    tags: &[],
    needs: &[Need::Config, Need::Gate],
    requirement: "The gate waits for the port alone: the command keeps running after it opens.",
    why: "The command is a tunnel, and is needed for as long as the server runs.",
    fix: "Keep the healthcheck's deadline apart from the command's lifetime.",
    check: not_the_process,
};

fn not_the_process(lab: &mut Lab) -> Checked {
    let timeout = policy(lab).durations.nearest(timing::short_timeout() * 2);
    let mut gate = Gate::shut(lab, &[Dialling::giving_up_after(timeout, lab)])?;
    gate.opens_with_port(lab, 0)?;
    // Past the healthcheck's own timeout, which must not end the command either.
    let watch =
        (gate.began + timeout + timing::settle_time()).saturating_duration_since(Instant::now());
    Tree::from_iter(gate.leader).alive_after(watch, "the gate opened")
}

pub const INTERRUPTIBLE: Row = Row {
    id: "healthcheck/interruptible",
    level: Must,
    tags: &[],
    needs: &[Need::Posix, Need::Config, Need::Gate],
    requirement: "SIGINT or SIGTERM during the wait ends the server promptly.",
    why: "A host that is closed during start-up must not leave the server dialling.",
    fix: "Race the wait against shutdown.",
    check: interruptible,
};

fn interruptible(lab: &mut Lab) -> Checked {
    let interval = Some(policy(lab).durations.express(timing::patience()));
    let seldom = [Dialling { interval, ..Dialling::patient(lab) }];
    for signal in [SIGINT, SIGTERM] {
        let mut gate = Gate::shut(lab, &seldom)?;
        let leader = gate.leader.as_ref().ok_or_else(|| undecided("the command did not start"))?;
        let process = gate.server.process_above(leader)?;
        gate.stays_shut(lab, timing::settle_time(), "before the port accepts")?;
        process.signal(signal);
        exits_within(timing::promptly(), &process, signal_name(signal))?;
    }
    Ok(())
}
