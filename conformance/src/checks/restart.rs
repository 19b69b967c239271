//! The `restart` area: the config's `before` commands start as often as their budget says.

use nix::sys::signal::Signal::{SIGINT, SIGTERM};

use super::prelude::*;
use super::shutdown::exits_within;
use super::supervision::{nth_start, starts_exactly, supervise, supervised};
use crate::lab::go_duration;

fn budget_of(attempts: usize) -> Value {
    json!({"restart": {"max_attempts": attempts, "delay": go_duration(timing::restart_delay())}})
}

/// Long enough for many more restarts at `restart_delay`.
fn quiet() -> Duration {
    timing::moment() * 2
}

pub const ROWS: &[Row] = &[
    OMITTED,
    BUDGET,
    FOREVER,
    CLEAN_EXIT,
    SIGNAL_DEATH,
    DELAY,
    EXHAUSTION_LOGGED,
    INDEPENDENT,
    STOP_DURING_DELAY,
    ENDS_WITH_SERVER,
    NO_LEFTOVERS,
    QUIET_STDOUT,
];

const OMITTED: Row = Row {
    id: "restart/omitted",
    level: Must,
    tags: &[Lengthy],
    needs: &[Need::Config],
    requirement: "With no `restart` block a failing command starts once.",
    why: "A migration that failed must not be run again unasked.",
    fix: "Restart only when the config has a `restart` block.",
    check: omitted,
};

fn omitted(lab: &mut Lab) -> Checked {
    let command = supervised(lab, [Exit(1)], json!({}))?;
    let server = supervise(lab, &[&command])?;
    starts_exactly(&server, &command, 1, timing::DEFAULT_RESTART_DELAY + timing::promptly())
}

const BUDGET: Row = Row {
    id: "restart/budget",
    level: Must,
    tags: &[Lengthy, Property],
    needs: &[Need::Config],
    requirement: "`max_attempts: N` gives exactly N starts, for N from 1 up, or fewer if one \
                  exits 0.",
    why: "An off-by-one budget runs a command with side effects once too often.",
    fix: "Count starts, the first included, and stop at `max_attempts`.",
    check: budget,
};

fn budget(lab: &mut Lab) -> Checked {
    lab.fewer_cases(6);
    // The budget, and the attempt that succeeds if it is reached.
    let edges = [(1, 12), (2, 12), (6, 12)];
    lab.for_all((1..=6usize, 1..=12usize), edges, |lab, &(attempts, succeeds_at)| {
        let command = supervised(lab, [Hold, ExitAsTold], budget_of(attempts))?;
        let server = supervise(lab, &[&command])?;
        let expected = attempts.min(succeeds_at);
        for (attempt, failure) in (1..=expected).zip([1, 3, 255, 137, 127].into_iter().cycle()) {
            nth_start(&server, &command, attempt)?.go_on(if attempt == succeeds_at {
                0
            } else {
                failure
            });
        }
        starts_exactly(&server, &command, expected, quiet())
    })
}

const FOREVER: Row = Row {
    id: "restart/forever",
    level: Must,
    tags: &[Lengthy],
    needs: &[Need::Config],
    requirement: "`max_attempts: 0` and `restart: {}` keep restarting.",
    why: "A port-forward drops many times in a day.",
    fix: "Treat a zero or absent `max_attempts` inside a `restart` block as no limit.",
    check: forever,
};

fn forever(lab: &mut Lab) -> Checked {
    let zero = supervised(lab, [Exit(1)], budget_of(0))?;
    let unsaid = supervised(
        lab,
        [Exit(1)],
        json!({"restart": {"delay": go_duration(timing::restart_delay())}}),
    )?;
    let empty = supervised(lab, [Exit(1)], json!({"restart": {}}))?;
    let server = supervise(lab, &[&zero, &unsaid, &empty])?;
    // The empty block waits the default delay each time.
    [(zero, 25), (unsaid, 25), (empty, 2)].iter().try_for_each(|(command, starts)| {
        (1..=*starts).try_for_each(|attempt| nth_start(&server, command, attempt).map(drop))
    })
}

const CLEAN_EXIT: Row = Row {
    id: "restart/clean-exit",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "Exit 0 ends the restarts.",
    why: "A set-up step that worked is done.",
    fix: "Restart on a non-zero exit only.",
    check: clean_exit,
};

fn clean_exit(lab: &mut Lab) -> Checked {
    let command = supervised(lab, [Exit(0)], budget_of(0))?;
    let server = supervise(lab, &[&command])?;
    starts_exactly(&server, &command, 1, quiet())
}

const SIGNAL_DEATH: Row = Row {
    id: "restart/signal-death",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "Death by a signal ends the restarts.",
    why: "Someone who kills the command means it to stay dead.",
    fix: "Tell a signal from an exit code before deciding to restart.",
    check: signal_death,
};

fn signal_death(lab: &mut Lab) -> Checked {
    let killed = supervised(lab, [Signal(libc::SIGKILL)], budget_of(0))?;
    let terminated = supervised(lab, [Signal(libc::SIGTERM)], budget_of(0))?;
    let crashed = supervised(lab, [Signal(libc::SIGSEGV)], budget_of(0))?;
    let commands = [&killed, &terminated, &crashed];
    let server = supervise(lab, &commands)?;
    commands.into_iter().try_for_each(|command| starts_exactly(&server, command, 1, quiet()))
}

const DELAY: Row = Row {
    id: "restart/delay",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "Starts are at least `delay` apart.",
    why: "Without it, a command that fails at once spins a core and floods the log.",
    fix: "Wait `delay` after each failure.",
    check: delay,
};

fn delay(lab: &mut Lab) -> Checked {
    let delay = timing::moment() * 2;
    let command = supervised(
        lab,
        [Exit(1)],
        json!({"restart": {"max_attempts": 3, "delay": go_duration(delay)}}),
    )?;
    let server = supervise(lab, &[&command])?;
    (1..3).try_for_each(|attempt| {
        // A probe goes on only once the witness has noted its start, so load cannot shorten this.
        let gap = nth_start(&server, &command, attempt + 1)?.started
            - nth_start(&server, &command, attempt)?.started;
        require(
            gap + timing::ROUNDING >= delay,
            format!("starts at least {delay:?} apart"),
            format!("{gap:.0?}"),
        )
    })
}

const EXHAUSTION_LOGGED: Row = Row {
    id: "restart/exhaustion-logged",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "A spent budget of 2 or more logs `restart budget exhausted` on stderr, once.",
    why: "It is the operator's only sign that the server has given up.",
    fix: "Log the line once, after the last attempt fails.",
    check: exhaustion_logged,
};

fn exhaustion_logged(lab: &mut Lab) -> Checked {
    const LINE: &str = "restart budget exhausted";
    let command = supervised(lab, [Exit(1)], budget_of(3))?;
    let server = supervise(lab, &[&command])?;
    nth_start(&server, &command, 3)?;
    let count = || server.stderr().matches(LINE).count();
    lab.bell().holds_within(timing::timeout_grace(), || count() > 0);
    pause(quiet());
    require(count() == 1, format!("`{LINE}` once on stderr"), format!("{} times", count()))
}

const INDEPENDENT: Row = Row {
    id: "restart/independent",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "Each command has its own budget, and no failure stops the server or its \
                  tools.",
    why: "One broken helper must not take the others, or the tools, with it.",
    fix: "Supervise each command in its own task, with its own counter.",
    check: independent,
};

fn independent(lab: &mut Lab) -> Checked {
    let two = supervised(lab, [Exit(1)], budget_of(2))?;
    let four = supervised(lab, [Exit(1)], budget_of(4))?;
    let steady = supervised(lab, [Hold], json!({}))?;
    let server = supervise(lab, &[&two, &four, &steady])?;
    let steady = nth_start(&server, &steady, 1)?;
    starts_exactly(&server, &four, 4, quiet())?;
    starts_exactly(&server, &two, 2, Duration::ZERO)?;
    steady.alone().alive_after(Duration::ZERO, "other commands spent their budgets")?;
    lab.carries_on("a spent budget")
}

const STOP_DURING_DELAY: Row = Row {
    id: "restart/stop-during-delay",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "SIGINT or SIGTERM during the delay ends the server promptly, with no further \
                  start.",
    why: "A host kills a server that is slow to exit, and then nothing is cleaned up.",
    fix: "Race the delay against shutdown.",
    check: stop_during_delay,
};

fn stop_during_delay(lab: &mut Lab) -> Checked {
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| {
        let command = supervised(
            lab,
            [Hold, Exit(1)],
            json!({"restart": {"delay": go_duration(timing::long_timeout())}}),
        )?;
        let server = supervise(lab, &[&command])?;
        let first = nth_start(&server, &command, 1)?;
        let process = server.process_above(&first)?;
        first.go_on(0);
        first.ended_by_itself();
        pause(timing::moment());
        process.signal(signal);
        exits_within(timing::promptly(), &process, signal.as_str())?;
        starts_exactly(&server, &command, 1, timing::moment())
    })
}

const ENDS_WITH_SERVER: Row = Row {
    id: "restart/ends-with-server",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "A running command's leader is gone after SIGINT or SIGTERM.",
    why: "A port-forward that outlives its server holds the port against the next one.",
    fix: "At shutdown, kill each supervised command and wait for it.",
    check: ends_with_server,
};

fn ends_with_server(lab: &mut Lab) -> Checked {
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| {
        let command = supervised(lab, [Hold], budget_of(0))?;
        let server = supervise(lab, &[&command])?;
        let leader = nth_start(&server, &command, 1)?;
        server.process_above(&leader)?.signal(signal);
        leader.alone().gone(signal.as_str())?;
        starts_exactly(&server, &command, 1, timing::moment())
    })
}

const NO_LEFTOVERS: Row = Row {
    id: "restart/no-leftovers",
    level: Should,
    tags: &[],
    needs: &[Need::Config],
    requirement: "A command's whole tree is gone after SIGINT or SIGTERM, and an attempt's tree \
                  is gone before the next starts.",
    why: "A child of the failed attempt still holds the port that the next one needs.",
    fix: "Run supervised commands on the same engine as tool calls, and sweep after each \
          attempt.",
    check: no_leftovers,
};

fn no_leftovers(lab: &mut Lab) -> Checked {
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| {
        let command = supervised(lab, [Step::job("child", []), Hold, Exit(1)], budget_of(2))?;
        let server = supervise(lab, &[&command])?;
        let child = |attempt: usize| {
            let nth = || command.script.named("child").into_iter().nth(attempt - 1);
            let started = lab.bell().within(timing::patience(), nth);
            started.ok_or_else(|| undecided("the command's child did not start"))
        };
        let first = nth_start(&server, &command, 1)?;
        let first_child = child(1)?;
        first.go_on(0);
        let second = nth_start(&server, &command, 2)?;
        // An answer to a ping sent now proves that both attempts overlap.
        let overlaps = match first_child.alone().alive_after(Duration::ZERO, "") {
            Err(Stop::Breach(_)) => false,
            alive => alive.map(|()| true)?,
        };
        require(
            !overlaps,
            "the first attempt's child is gone before the second starts",
            "it is still alive",
        )?;
        let second_child = child(2)?;
        server.process_above(&second)?.signal(signal);
        Tree::from_iter([second, second_child]).gone(signal.as_str())
    })
}

const QUIET_STDOUT: Row = Row {
    id: "restart/quiet-stdout",
    level: Must,
    tags: &[],
    needs: &[Need::Stdio, Need::Config],
    requirement: "A command's output never reaches the protocol stream.",
    why: "A helper's banner on stdout corrupts the protocol.",
    fix: "Send both of its streams to the server's stderr.",
    check: quiet_stdout,
};

fn quiet_stdout(lab: &mut Lab) -> Checked {
    let command =
        supervised(lab, [Stdout(format!("{OUT}\n")), Stderr(format!("{ERR}\n")), Hold], json!({}))?;
    let server = supervise(lab, &[&command])?;
    let leader = nth_start(&server, &command, 1)?;
    lab.bell().holds_within(timing::patience(), || leader.rests() > 0);
    pause(timing::moment());
    super::protocol::nothing_but_json_rpc(lab)
}
