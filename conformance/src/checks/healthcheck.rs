//! The `healthcheck` area: tool calls wait for the ports of `before` commands, and no longer.

use nix::sys::signal::Signal::{SIGINT, SIGTERM};

use super::prelude::*;
use super::shutdown::exits_within;
use super::supervision::{Gate, Port, supervised};
use crate::base::clock::poll_interval;
use crate::base::interrupt::interrupted;
use crate::lab::go_duration;

/// A healthcheck that dials often and never gives up.
fn patient() -> Value {
    giving_up_after(timing::long_timeout())
}

fn giving_up_after(timeout: Duration) -> Value {
    json!({"interval": go_duration(timing::health_interval()), "timeout": go_duration(timeout)})
}

pub const ROWS: &[Row] = &[
    GATES,
    WAITS_FOR_ALL,
    PARALLEL,
    RETRIES,
    GIVES_UP,
    OPTIONAL,
    NOT_THE_PROCESS,
    INTERRUPTIBLE,
    DURATIONS,
    DEFAULT_INTERVAL,
    DEFAULT_TIMEOUT,
];

const GATES: Row = Row {
    id: "healthcheck/gates",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "No tool command runs until the port accepts, and one runs promptly after.",
    why: "The first query would otherwise race the tunnel that it needs.",
    fix: "Make tool calls wait until every healthcheck is over.",
    check: gates,
};

fn gates(lab: &mut Lab) -> Checked {
    let mut gate = Gate::shut(lab, [patient()])?;
    gate.stays_shut(lab, timing::short_timeout(), "before the port accepts")?;
    gate.ports[0].open()?;
    gate.opens_within(lab, timing::promptly(), "the port's opening")
}

const WAITS_FOR_ALL: Row = Row {
    id: "healthcheck/waits-for-all",
    level: Must,
    tags: &[Lengthy, Property],
    needs: &[Need::Config],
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
        let mut gate = Gate::shut(lab, order.iter().map(|_| patient()))?;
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
            timing::health_interval() + timing::about(),
            "while one port is closed",
        )?;
        gate.ports[*last].open()?;
        gate.opens_within(lab, timing::promptly(), "the last port's opening")
    })
}

const PARALLEL: Row = Row {
    id: "healthcheck/parallel",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "Healthchecks run together: with several ports that never open, the wait is \
                  the longest `timeout`, not the sum.",
    why: "With checks in sequence, three dead ports block the tools for a minute and a half.",
    fix: "Start every healthcheck at once.",
    check: parallel,
};

fn parallel(lab: &mut Lab) -> Checked {
    let longest = timing::short_timeout() * 2;
    let mut gate = Gate::shut(
        lab,
        [longest * 3 / 4, longest, longest * 3 / 4, longest / 8].map(giving_up_after),
    )?;
    gate.gives_up_after(lab, longest)
}

const RETRIES: Row = Row {
    id: "healthcheck/retries",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "A port that opens late opens the gate within about `interval`.",
    why: "Every extra second at the gate is felt on the first call.",
    fix: "Dial again after `interval`, without backing off.",
    check: retries,
};

fn retries(lab: &mut Lab) -> Checked {
    let mut gate = Gate::shut(lab, [patient()])?;
    // Just after a dial that a default interval, or a backoff, would have made.
    pause_until(gate.began + timing::DEFAULT_HEALTH_INTERVAL * 2 + timing::glance());
    gate.stays_shut(lab, Duration::ZERO, "before the port accepts")?;
    gate.ports[0].open()?;
    gate.opens_within(lab, timing::health_interval() + timing::about(), "the port's opening")
}

const GIVES_UP: Row = Row {
    id: "healthcheck/gives-up",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "After `timeout` the server logs an error and serves anyway.",
    why: "The shell is how the model finds out why the helper is down.",
    fix: "When the budget is spent, log an error and open the gate.",
    check: gives_up,
};

fn gives_up(lab: &mut Lab) -> Checked {
    let timeout = timing::short_timeout();
    let mut gate = Gate::shut(lab, [giving_up_after(timeout)])?;
    gate.gives_up_after(lab, timeout)?;
    let has_error = || regex!(r"(?i)error|\bERR\b").is_match(&gate.server.stderr());
    let logged = lab.bell().holds_within(timing::promptly(), has_error);
    require(logged, "an error on stderr", quote(&gate.server.stderr()))
}

const OPTIONAL: Row = Row {
    id: "healthcheck/optional",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "A command with no healthcheck, or an empty `before`, delays nothing.",
    why: "Most helpers need no waiting for.",
    fix: "Gate on healthchecks only, never on a command's exit.",
    check: optional,
};

fn optional(lab: &mut Lab) -> Checked {
    let command = supervised(lab, [Hold], json!({}))?;
    for commands in [&[&command][..], &[]] {
        let mut gate = Gate::launch(lab, commands, Vec::new())?;
        gate.opens_within(lab, timing::promptly(), "the server's start")?;
    }
    Ok(())
}

const NOT_THE_PROCESS: Row = Row {
    id: "healthcheck/not-the-process",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "The gate waits for the port alone: the command keeps running after it opens.",
    why: "The command is a tunnel, and is needed for as long as the server runs.",
    fix: "Keep the healthcheck's deadline apart from the command's lifetime.",
    check: not_the_process,
};

fn not_the_process(lab: &mut Lab) -> Checked {
    let timeout = timing::short_timeout() * 2;
    let mut gate = Gate::shut(lab, [giving_up_after(timeout)])?;
    gate.ports[0].open()?;
    gate.opens_within(lab, timing::promptly(), "the port's opening")?;
    // Past the healthcheck's own timeout, which must not end the command either.
    let watch = (gate.began + timeout + timing::moment()).saturating_duration_since(Instant::now());
    Tree::from_iter(gate.leader).alive_after(watch, "the gate opened")
}

const INTERRUPTIBLE: Row = Row {
    id: "healthcheck/interruptible",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "SIGINT or SIGTERM during the wait ends the server promptly.",
    why: "A host that is closed during start-up must not leave the server dialling.",
    fix: "Race the wait against shutdown.",
    check: interruptible,
};

fn interruptible(lab: &mut Lab) -> Checked {
    let mut seldom = patient();
    seldom["interval"] = go_duration(timing::patience()).into();
    for signal in [SIGINT, SIGTERM] {
        let mut gate = Gate::shut(lab, [seldom.clone()])?;
        let leader = gate.leader.as_ref().ok_or_else(|| undecided("the command did not start"))?;
        let process = gate.server.process_above(leader)?;
        gate.stays_shut(lab, timing::moment(), "before the port accepts")?;
        process.signal(signal);
        exits_within(timing::promptly(), &process, signal.as_str())?;
    }
    Ok(())
}

const DURATIONS: Row = Row {
    id: "healthcheck/durations",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "`\"1m30s\"` and `\"250ms\"` are accepted; a bare number stops the launch with \
                  an error.",
    why: "Does `timeout: 30` mean seconds or nanoseconds? A guess is wrong for someone.",
    fix: "Parse Go's duration syntax, and refuse a number at start-up.",
    check: durations,
};

fn durations(lab: &mut Lab) -> Checked {
    accepts_units(lab)?;
    refuses_a_bare_number(lab)
}

fn accepts_units(lab: &mut Lab) -> Checked {
    let mut gate = match Gate::shut(lab, [json!({"interval": "250ms", "timeout": "1m30s"})]) {
        Ok(gate) => gate,
        Err(stop) => {
            let Some(status) = lab.own_server()?.exit_status() else { return Err(stop) };
            let expected = "\"1m30s\" and \"250ms\" are accepted";
            return Err(breach(expected, format!("the server ended ({status})")));
        }
    };
    gate.stays_shut(lab, timing::moment() * 2, "within a timeout of 1m30s")?;
    gate.ports[0].open()?;
    gate.opens_within(lab, timing::promptly(), "the port's opening")
}

fn refuses_a_bare_number(lab: &mut Lab) -> Checked {
    let port = Port::closed()?;
    let policy = json!({"healthcheck": {"tcp": port.address(), "timeout": 30}});
    let command = supervised(lab, [Hold], policy)?;
    let server = lab.launch_supervising(&[&command])?;
    let expected = "a bare number stops the launch with an error";
    let deadline = Instant::now() + timing::startup();
    let mut knock = None;
    loop {
        require(command.script.leader().is_none(), expected, "the command was started")?;
        if let Some(status) = server.exit_status() {
            lab.bell().holds_within(timing::promptly(), || !server.stderr().is_empty());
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

const DEFAULT_INTERVAL: Row = Row {
    id: "healthcheck/default-interval",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "With `interval` omitted or zero, a port that opens late opens the gate within \
                  about 1 s.",
    why: "Most configs give only the port.",
    fix: "Default `interval` to 1 s, and treat zero as absent.",
    check: default_interval,
};

fn default_interval(lab: &mut Lab) -> Checked {
    [json!({}), json!({"interval": "0"})].into_iter().try_for_each(|settings| {
        let mut gate = Gate::shut(lab, [settings])?;
        gate.stays_shut(lab, timing::moment(), "before the port accepts")?;
        gate.ports[0].open()?;
        gate.opens_within(
            lab,
            timing::DEFAULT_HEALTH_INTERVAL + timing::about(),
            "the port's opening",
        )
    })
}

const DEFAULT_TIMEOUT: Row = Row {
    id: "healthcheck/default-timeout",
    level: Must,
    tags: &[Lengthy, Slow],
    needs: &[Need::Config],
    requirement: "An omitted or zero `timeout` means 30 s.",
    why: "With no limit, a dead helper blocks every tool for ever.",
    fix: "Default `timeout` to 30 s, and treat zero as absent.",
    check: default_timeout,
};

fn default_timeout(lab: &mut Lab) -> Checked {
    [json!({}), json!({"timeout": "0"})].into_iter().try_for_each(|settings| {
        Gate::shut(lab, [settings])?.gives_up_after(lab, timing::DEFAULT_HEALTH_TIMEOUT)
    })
}
