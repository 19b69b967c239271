//! Healthchecks that are commands, and that go on after a service is ready.

use crate::checks::prelude::*;
use crate::checks::supervision::{
    BUDGET_SETTING, Block, Checker, Service, policy, supervise_unready,
};

const COMMAND_SETTING: Need = Need::Setting("before.healthcheck.command");
const FAILURES_SETTING: Need = Need::Setting("before.healthcheck.failures");
const VARIABLE: &str = "SHELLPROOF_OF_THE_SERVER";

pub const COMMAND: Row = Row {
    id: "healthcheck/command",
    level: Must,
    tags: &[Since(3)],
    needs: &[Need::Config, COMMAND_SETTING, Need::ServerVariable(VARIABLE, "zqset")],
    requirement: "A command check runs where and as the service does. One that hangs is ended, \
                  with its tree.",
    why: "`pg_isready` needs the service's variables, and a check of a wedged service hangs too.",
    fix: "Start the check as the service is started, with a deadline, and sweep it as any command.",
    check: command,
};

fn command(lab: &mut Lab) -> Checked {
    let timeout = policy(lab).durations.nearest(timing::short_timeout() * 2);
    let mut service = Service::new(lab, [Hold], None)?;
    let checks = Checker::of(&mut service, lab, &[Step::job("child", [])], timeout)?.script;
    let services = [service];
    let server = supervise_unready(lab, &services)?;
    let service = services[0].start(&server, 1)?;
    lab.notifier().holds_within(timing::patience(), || !checks.named("child").is_empty());
    let check =
        checks.leader().ok_or_else(|| Basis::Lateness.breach("the check runs", "it did not"))?;
    let (theirs, its) = (&service.facts, &check.facts);
    let place = |directory: &std::path::Path| quote(&text_of(directory));
    let expected =
        format!("the check runs in the service's directory, {}", place(&theirs.directory));
    require(its.directory == theirs.directory, expected, place(&its.directory))
        .of_kind(Kind::WrongDirectory)?;
    for name in [VARIABLE, "PATH", "HOME"] {
        let expected = format!("the check has the service's {name}");
        require(its.env.get(name) == theirs.env.get(name), expected, "it differs")?;
    }
    let hung = checks.tree();
    hung.await_end(timeout);
    hung.gone("the healthcheck's timeout")
}

/// A service with a child and two starts, which `failures` failed checks in a row are to end.
fn watched(lab: &mut Lab, failures: usize) -> Checked<([Service; 1], Checker)> {
    let mut service = Service::new(lab, [Step::job("child", []), Hold], Block::giving(2, lab))?;
    let checker = Checker::of(&mut service, lab, &[], timing::long_timeout())?;
    service.command.entry["healthcheck"]["failures"] = failures.into();
    Ok(([service], checker))
}

pub const LIVENESS_RESTARTS: Row = Row {
    id: "healthcheck/liveness-restarts",
    level: Must,
    tags: &[Lengthy, Since(3)],
    needs: &[Need::Config, BUDGET_SETTING, COMMAND_SETTING, FAILURES_SETTING],
    requirement: "A ready service that fails the declared number of checks in a row is ended, \
                  with its tree, and restarted within its budget.",
    why: "A wedged service never exits, so nothing else restarts it.",
    fix: "Go on checking after it is ready. At `failures` in a row, sweep it and count a failed run.",
    check: liveness_restarts,
};

fn liveness_restarts(lab: &mut Lab) -> Checked {
    let (services, mut checker) = watched(lab, 2)?;
    let server = supervise_unready(lab, &services)?;
    let [service] = &services;
    for attempt in 1..=2 {
        let leader = service.start(&server, attempt)?;
        let child = || service.command.script.named("child").into_iter().nth(attempt - 1);
        let child = lab.notifier().within(timing::patience(), child);
        let child = child.ok_or_else(|| undecided("the service's child did not start"))?;
        for code in [0, 1, 1] {
            checker.answer(code, &leader)?;
        }
        // Any further check passes, so that only those two can have ended it.
        let deadline = Instant::now() + timing::promptly() + timing::overtime();
        let left = || deadline.saturating_duration_since(Instant::now());
        while !left().is_zero() && checker.answer_within(left(), 0, &leader) {}
        if leader.ended().is_none() {
            let expected = "the service is ended after 2 failed checks in a row";
            return Err(checker.basis().breach(expected, "it runs on").of_kind(Kind::Survived));
        }
        Tree::from_iter([leader, child]).gone("the service's end")?;
    }
    // Where only quick exits count, these may not.
    if policy(lab).restart.quick_exit_seconds.is_some() {
        return Ok(());
    }
    service.starts_exactly(&server, 2).map_err(|stop| stop.unless_failed(&["restart/budget"]))
}

pub const LIVENESS_TOLERATES: Row = Row {
    id: "healthcheck/liveness-tolerates",
    level: Must,
    tags: &[Lengthy, Since(3)],
    needs: &[Need::Config, BUDGET_SETTING, COMMAND_SETTING, FAILURES_SETTING],
    requirement: "Fewer failures in a row than that change nothing.",
    why: "A busy database misses a check now and then.",
    fix: "Count failures from the last success, and act only at `failures`.",
    check: liveness_tolerates,
};

fn liveness_tolerates(lab: &mut Lab) -> Checked {
    let (services, mut checker) = watched(lab, 3)?;
    let server = supervise_unready(lab, &services)?;
    let leader = services[0].start(&server, 1)?;
    // The last attempt shows that the server has acted on all before it.
    for code in [0, 1, 1, 0, 1, 1, 0, 0] {
        if !checker.answer(code, &leader)? {
            let expected =
                "with `failures: 3`, the service outlives 2 failed checks in a row, twice";
            return Err(checker.basis().breach(expected, "it was ended").of_kind(Kind::Killed));
        }
    }
    services[0].starts_no_more(1, Duration::ZERO)
}
