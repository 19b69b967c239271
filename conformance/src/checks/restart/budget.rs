//! How often a command that keeps failing is started.

use crate::checks::prelude::*;
use crate::checks::supervision::{
    BUDGET_SETTING, Block, Career, Run, RunEnding, Service, or_declare, policy, supervise,
};
use crate::lab::policy::Sequel;

pub const OMITTED: Row = Row {
    id: "restart/omitted",
    level: Must,
    tags: &[Lengthy],
    needs: &[Need::Config],
    requirement: "With no `restart` block a failing command starts once, or as declared.",
    why: "A migration that failed must not be run again unasked.",
    fix: "Restart only when the config has a `restart` block.",
    check: omitted,
};

fn omitted(lab: &mut Lab) -> Checked {
    let service = Service::new(lab, [Exit(1)], None)?;
    let server = supervise(lab, &[&service])?;
    or_declare(service.spends_its_budget(&server), &["restart.without_block"])
}

pub const BUDGET: Row = Row {
    id: "restart/budget",
    level: Must,
    tags: &[Lengthy, Parts(2), Property],
    needs: &[Need::Config, BUDGET_SETTING],
    requirement: "`max_attempts: N` gives exactly N starts, or N restarts if that is declared, for \
                  N from 1 up; fewer if one exits 0. Slow failures count too, unless declared.",
    why: "An off-by-one budget runs a command with side effects once too often.",
    fix: "Count every start, the first included, and stop at `max_attempts`.",
    check: budget,
};

fn budget(lab: &mut Lab) -> Checked {
    const NEVER: usize = 12;
    let is_slow = Service::new(lab, [], Block::quick(None))?.starts_in_reach() < 7;
    let edges: &[usize] = if is_slow { &[1, 2] } else { &[1, 2, 6] };
    let largest = edges[edges.len() - 1];
    lab.fewer_cases(if is_slow { usize::MAX } else { 6 });
    // The budget, and the attempt that succeeds if it is reached.
    let edges = edges.iter().map(|budget| (*budget, NEVER));
    lab.for_all((1..=largest, 1..=NEVER), edges, |lab, &(budget, succeeds_at)| {
        or_declare(keeps_to(lab, budget, succeeds_at), &["restart.budget_counts"])
    })?;
    if !lab.takes_next_case() {
        return Ok(());
    }
    or_declare(slow_failures(lab), &["restart.quick_exit_seconds"])
}

fn keeps_to(lab: &mut Lab, budget: usize, succeeds_at: usize) -> Checked {
    let restart = &policy(lab).restart;
    let mut runs = vec![Run::default(); succeeds_at.min(budget + 2)];
    // What else may follow a success is the matter of restart/clean-exit.
    let is_final = restart.after_exit_0 == Sequel::Stop && restart.quick_exit_seconds.is_none();
    if let Some(last) = runs.last_mut().filter(|_| is_final) {
        last.ending = RunEnding::Success;
    }
    Career { budget, runs, ..Career::default() }.goes_as_declared(lab)
}

fn slow_failures(lab: &mut Lab) -> Checked {
    let runs = vec![Run { is_long: true, ..Run::default() }; 2];
    Career { budget: policy(lab).restart.budget_for(2), runs, ..Career::default() }
        .goes_as_declared(lab)
}

pub const FOREVER: Row = Row {
    id: "restart/forever",
    level: Must,
    tags: &[Lengthy],
    needs: &[Need::Config, BUDGET_SETTING],
    requirement: "`max_attempts: 0` and `restart: {}` keep restarting, or do as declared.",
    why: "A port-forward drops many times in a day.",
    fix: "Treat a zero or absent `max_attempts` inside a `restart` block as no limit.",
    check: forever,
};

fn forever(lab: &mut Lab) -> Checked {
    let zero = Service::new(lab, [Exit(1)], Block::quick(0))?;
    let unsaid = Service::new(lab, [Exit(1)], Block::quick(None))?;
    let empty = Service::new(lab, [Exit(1)], Block::default())?;
    let server = supervise(lab, &[&zero, &unsaid, &empty])?;
    or_declare(zero.spends_its_budget(&server), &["restart.zero_budget", "restart.backs_off"])?;
    let by_default = [unsaid, empty].iter().try_for_each(|it| it.spends_its_budget(&server));
    or_declare(by_default, &["restart.default_budget", "restart.default_delay_seconds"])
}

pub const EXHAUSTION_LOGGED: Row = Row {
    id: "restart/exhaustion-logged",
    level: Must,
    tags: &[],
    needs: &[Need::Config, BUDGET_SETTING],
    requirement: "A spent budget of 2 or more logs `restart budget exhausted`, or the declared \
                  words, on stderr, once.",
    why: "It is the operator's only sign that the server has given up.",
    fix: "Log the line once, after the last attempt fails.",
    check: exhaustion_logged,
};

fn exhaustion_logged(lab: &mut Lab) -> Checked {
    let restart = &policy(lab).restart;
    let wording = &restart.exhausted_wording.0;
    let service = Service::new(lab, [Exit(1)], Block::giving(3, lab))?;
    let server = supervise(lab, &[&service])?;
    service.start(&server, 3)?;
    let count = || wording.find_iter(&server.stderr()).count();
    lab.notifier().holds_within(timing::timeout_grace() + service.delay, || count() > 0);
    pause(timing::settle_time() * 2);
    // Under load, an attempt may last too long to be counted.
    let is_unspent = restart.quick_exit_seconds.is_some() && service.starts().len() > 3;
    let basis = if is_unspent { Basis::Lateness } else { Basis::Fact };
    let logged = match count() {
        1 => Ok(()),
        other => Err(basis.breach(format!("`{wording}` once on stderr"), format!("{other} times"))),
    };
    or_declare(logged, &["restart.exhausted_wording"])
}

pub const INDEPENDENT: Row = Row {
    id: "restart/independent",
    level: Must,
    tags: &[Lengthy],
    needs: &[Need::Config, BUDGET_SETTING],
    requirement: "Each command has its own budget, and no failure stops the server or its \
                  tools.",
    why: "One broken helper must not take the others, or the tools, with it.",
    fix: "Supervise each command in its own task, with its own counter.",
    check: independent,
};

fn independent(lab: &mut Lab) -> Checked {
    let two = Service::new(lab, [Exit(1)], Block::giving(2, lab))?;
    let four = Service::new(lab, [Exit(1)], Block::giving(4, lab))?;
    let steady = Service::new(lab, [Hold], None)?;
    let server = supervise(lab, &[&two, &four, &steady])?;
    let steady = steady.start(&server, 1)?;
    let counted = four
        .starts_exactly(&server, 4)
        .and_then(|()| two.start(&server, 2))
        .and_then(|_| two.starts_no_more(2, Duration::ZERO));
    if server.exit_status().is_some() {
        counted?;
    } else {
        unless_also(lab, counted, &["restart/budget"], |lab| {
            let alone = Service::new(lab, [Exit(1)], Block::giving(4, lab))?;
            alone.starts_exactly(&supervise(lab, &[&alone])?, 4)
        })?;
    }
    steady.alone().alive_after(Duration::ZERO, "other commands spent their budgets")?;
    if lab.tool().runs_commands() {
        return lab.carries_on("a spent budget");
    }
    let listed = lab.server()?.tools().map(drop);
    listed.map_err(|stop| stop.expecting("the server carries on after a spent budget"))
}
