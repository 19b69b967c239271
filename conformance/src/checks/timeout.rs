//! The `timeout` area: a deadline ends the command, on time, and the result says so.

use super::prelude::*;
use crate::lab::Unit;

pub const ROWS: &[Row] = &[
    SETTABLE,
    FIRES,
    PUNCTUAL,
    NOT_EARLY,
    REPORTED,
    ONLY_WHEN_TRUE,
    KEEPS_OUTPUT,
    WALL_CLOCK,
    TERM_IGNORED,
    STOPPED,
    BLOCKED_STDIN,
    INDEPENDENT,
    OUT_OF_RANGE,
    DEFAULT,
];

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
    require(lab.timeout_control() != Control::Nowhere, expected, "neither")?;
    let timeout = lab.switch_timeout(timing::patience())?;
    let outcome = lab.attempt(Call::new([out()]).timeout(timeout))?.must_have_run()?;
    require(
        outcome.has_status(0),
        format!("a call with a timeout of {timeout:?} succeeds"),
        outcome,
    )
}

const FIRES: Row = Row {
    id: "timeout/fires",
    level: Must,
    tags: &[BothRoutes],
    needs: &[Need::ShortTimeout],
    requirement: "The reply comes within 5 s of the deadline and the command is gone.",
    why: "Without it, one command that waits for input hangs the agent.",
    fix: "Race the command against a timer, and kill it when the timer wins.",
    check: fires,
};

fn fires(lab: &mut Lab) -> Checked {
    ends_in_time(lab, Call::new([Hold]))?;
    // A timer that runs slow is still within the grace of a short timeout.
    lab.switch_timeout(timing::short_timeout() * 3)?;
    ends_in_time(lab, Call::new([Hold]))
}

/// Lets a call run into the lab's timeout. There is no `exec` in front, which would let a server
/// pass that kills only its shell.
fn time_out(lab: &mut Lab, call: Call) -> Checked<(Running, Outcome)> {
    let running = lab.start(call.timeout(lab.timeout()?))?;
    let outcome = running.expire()?;
    Ok((running, outcome))
}

fn ends_in_time(lab: &mut Lab, call: Call) -> Checked {
    let (running, _) = time_out(lab, call)?;
    running.leader.alone().gone("the reply")
}

const PUNCTUAL: Row = Row {
    id: "timeout/punctual",
    level: Should,
    tags: &[],
    needs: &[Need::ShortTimeout],
    requirement: "The reply comes within 1 s of the deadline.",
    why: "Hosts give up at their own deadline, and then the server's answer is lost.",
    fix: "Keep the grace between SIGTERM and SIGKILL short, and do not poll slowly.",
    check: punctual,
};

fn punctual(lab: &mut Lab) -> Checked {
    let timeout = lab.timeout()?;
    let running = lab.start(Call::new([Hold]).timeout(timeout))?;
    let deadline = running.leader.started + timeout;
    let bound = timing::punctual();
    let watched = timing::overtime();
    let observed = match running.reply_until(deadline + watched) {
        Some(reply) if reply.at <= deadline + bound => {
            return reply.outcome().map(drop);
        }
        Some(reply) => format!("one after {:.1?}", reply.at - deadline),
        None => format!("none after {watched:?}"),
    };
    Err(Basis::Lateness.breach(format!("a reply within {bound:?} of the deadline"), observed))
}

const NOT_EARLY: Row = Row {
    id: "timeout/not-early",
    level: Must,
    tags: &[Lengthy, Property],
    needs: &[Need::Timeout],
    requirement: "A command that ends before its deadline is left alone.",
    why: "A command that is killed within its time looks flaky, and may leave work half done.",
    fix: "Check the unit of the timeout, and cancel each call's timer when it ends.",
    check: not_early,
};

fn not_early(lab: &mut Lab) -> Checked {
    lab.fewer_cases(8);
    // The timeout as a multiple of the shortest, and how much of it the command takes, in percent.
    // The long ones find a ceiling that the tool does not declare.
    let edges = [(2, 75), (7, 95)].into_iter().chain(lab.wants_slow_cases().then_some((65, 95)));
    lab.for_all((1..=2u32, 5..=70u32), edges, |lab, &(multiple, percent)| {
        let timeout = lab.switch_timeout(timing::short_timeout() * multiple)?;
        if percent > 75 {
            return lasts(lab, timeout, percent);
        }
        let sent = lab.send(Call::new([Hold, out(), Exit(7)]).timeout(timeout))?;
        let deadline = sent.sent_at() + timeout;
        // Not `started`: a command that is killed at once is a breach, not a mishap.
        sent.await_leader(timing::patience());
        let exit_at = sent.sent_at() + timeout * percent / 100;
        sent.answers_within(exit_at.saturating_duration_since(Instant::now()));
        sent.tree().go_on();
        let outcome = sent.finish()?;
        if outcome.has_status(7) && outcome.has(Stream::Stdout, OUT) && !outcome.timed_out {
            return Ok(());
        }
        // The server's clock cannot have started before the call was sent.
        let left = deadline.saturating_duration_since(sent.sent_at() + outcome.round_trip);
        let basis = if left > timing::ROUNDING { Basis::Fact } else { Basis::Lateness };
        let expected = format!("exit code 7 from a command that takes {percent}% of {timeout:?}");
        Err(basis.breach(expected, format!("after {:.0?}, {outcome}", outcome.round_trip)))
    })
}

/// So near the deadline, an exit would race the server's timer. The command is only watched.
fn lasts(lab: &mut Lab, timeout: Duration, percent: u32) -> Checked {
    let sent = lab.send(Call::new([Hold]).timeout(timeout))?;
    let since = sent.sent_at();
    let until = sent.sent_at() + timeout * percent / 100;
    let reply = sent.reply_until(until);
    let replied = reply.as_ref().map(|reply| reply.at);
    let outcome = reply.map(|reply| reply.outcome()).transpose()?;
    let Some(leader) = sent.leader() else {
        return match outcome {
            Some(outcome) => skip(format!("a timeout of {timeout:?} is refused: {outcome}")),
            None => Err(undecided(format!("the command did not start within {timeout:?}"))),
        };
    };
    if let Some(ended) = leader.ended().into_iter().chain(replied).min().filter(|at| *at < until) {
        return Err(breach(
            format!("a command with a timeout of {timeout:?} runs for {percent}% of it"),
            format!("the call was ended after {:.1?}", ended - since),
        ));
    }
    sent.tree().go_on();
    outcome.map_or_else(|| sent.finish(), Ok).map(drop)
}

const REPORTED: Row = Row {
    id: "timeout/reported",
    level: Must,
    tags: &[BothRoutes],
    needs: &[Need::ShortTimeout],
    requirement: "The result says that it timed out and does not read as success.",
    why: "The model must know whether to fix the command or to give it more time.",
    fix: "Set a flag, say \"timed out\" in the text, and never report exit code 0.",
    check: reported,
};

fn reported(lab: &mut Lab) -> Checked {
    // The second exits with 0 on SIGTERM, as servers that shut down gracefully do.
    for call in [Call::new([out(), Hold]), Call::new([ExitOnTerm, out(), Hold]).replacing_shell()] {
        let (_, outcome) = time_out(lab, call)?;
        let expected =
            "the result says that it timed out (if it does, give `timeout_wording` in an adapter)";
        require(outcome.timed_out, expected, &outcome)?;
        require(!outcome.claims_success(), "a timeout does not read as success", outcome)?;
    }
    Ok(())
}

const ONLY_WHEN_TRUE: Row = Row {
    id: "timeout/only-when-true",
    level: Must,
    tags: &[BothRoutes],
    needs: &[Need::Timeout],
    requirement: "A command's own exit 124 or 137 is not reported as a timeout.",
    why: "A false timeout sends the model off to raise a limit that was never reached.",
    fix: "Report a timeout when your own timer fired, not from the exit status.",
    check: only_when_true,
};

fn only_when_true(lab: &mut Lab) -> Checked {
    let timeout = lab.switch_timeout(timing::long_timeout())?;
    [Exit(124), Exit(137), Signal(libc::SIGKILL), Signal(libc::SIGTERM)].into_iter().try_for_each(
        |ending| {
            let expected = format!("no timeout for a command's own {ending:?}");
            let outcome = lab.run(Call::new([ending]).timeout(timeout).replacing_shell())?;
            require(!outcome.timed_out, expected, outcome)
        },
    )
}

const KEEPS_OUTPUT: Row = Row {
    id: "timeout/keeps-output",
    level: Must,
    tags: &[BothRoutes],
    needs: &[Need::ShortTimeout],
    requirement: "Output written before the deadline is returned.",
    why: "The last lines show where the command hung.",
    fix: "Collect output as it comes, and return it with the timeout.",
    check: keeps_output,
};

fn keeps_output(lab: &mut Lab) -> Checked {
    let (_, outcome) = time_out(lab, Call::new([out(), err(), Hold]))?;
    require(
        outcome.has(Stream::Stdout, OUT) && outcome.has(Stream::Stderr, ERR),
        format!("stdout {OUT:?} and stderr {ERR:?}"),
        outcome,
    )
}

const WALL_CLOCK: Row = Row {
    id: "timeout/wall-clock",
    level: Must,
    tags: &[],
    needs: &[Need::ShortTimeout],
    requirement: "Steady output does not extend the deadline.",
    why: "`tail -f` and dev servers never fall silent.",
    fix: "Set one deadline at the start; do not put the timeout on each read.",
    check: wall_clock,
};

fn wall_clock(lab: &mut Lab) -> Checked {
    ends_in_time(lab, Call::new([Chatter(timing::chatter())]))
}

const TERM_IGNORED: Row = Row {
    id: "timeout/term-ignored",
    level: Must,
    tags: &[],
    needs: &[Need::ShortTimeout],
    requirement: "A command that ignores SIGTERM is gone all the same.",
    why: "Test runners and shells trap SIGTERM, and a hung one never acts on it.",
    fix: "Follow SIGTERM with SIGKILL after a short grace.",
    check: term_ignored,
};

fn term_ignored(lab: &mut Lab) -> Checked {
    ends_in_time(lab, Call::new([Ignore(libc::SIGTERM), Hold]))
}

const STOPPED: Row = Row {
    id: "timeout/stopped",
    level: Must,
    tags: &[],
    needs: &[Need::ShortTimeout],
    requirement: "A command that has stopped itself is gone after its timeout all the same.",
    why: "A background process that touches a terminal is stopped, and runs no handler until it \
          is continued.",
    fix: "Send SIGCONT with SIGTERM, and follow with SIGKILL.",
    check: stopped,
};

fn stopped(lab: &mut Lab) -> Checked {
    ends_in_time(lab, Call::new([ExitOnTerm, Suspend, Hold]))
}

const BLOCKED_STDIN: Row = Row {
    id: "timeout/blocked-stdin",
    level: Must,
    tags: &[],
    needs: &[Need::Stdin, Need::ShortTimeout],
    requirement: "The deadline holds while the server is still writing stdin.",
    why: "A write to a full pipe blocks, and a timer that starts after it never starts.",
    fix: "Start the timer first, and write stdin concurrently.",
    check: blocked_stdin,
};

fn blocked_stdin(lab: &mut Lab) -> Checked {
    ends_in_time(lab, Call::new([Hold]).stdin(Pattern::ascii(512 << 10).text()))
}

const INDEPENDENT: Row = Row {
    id: "timeout/independent",
    level: Must,
    tags: &[Lengthy],
    needs: &[Need::Timeout],
    requirement: "One call's timeout leaves other calls, and later ones, unharmed.",
    why: "Hosts run calls side by side.",
    fix: "Keep the timer and the process handle with the call, not with the server.",
    check: independent,
};

fn independent(lab: &mut Lab) -> Checked {
    let per_call = lab.timeout_control() == Control::PerCall;
    let timeout = lab.switch_timeout(timing::short_timeout() * if per_call { 1 } else { 4 })?;
    let doomed = lab.start(Call::new([Hold]).timeout(timeout).replacing_shell())?;
    if !per_call {
        // Both have the same timeout, so the other has to start later.
        pause_until(doomed.leader.started + timeout * 3 / 4);
    }
    let long = if per_call { lab.switch_timeout(timing::long_timeout())? } else { timeout };
    let other = lab.send(Call::new([Hold, out()]).timeout(long))?;
    // Not its reply, which a server that takes one call at a time may hold back.
    let has_fired = || doomed.leader.ended().is_some() || doomed.has_answered();
    let latest = doomed.leader.started + timeout + timing::timeout_grace();
    if !lab.bell().holds_within(latest.saturating_duration_since(Instant::now()), has_fired) {
        return skip("the timeout does not fire");
    }
    other.await_leader(timing::patience());
    pause(timing::moment() * 2);
    other.tree().go_on();
    let outcome = other.finish()?;
    if !(outcome.has_status(0) && outcome.has(Stream::Stdout, OUT)) || outcome.timed_out {
        // If we were slow enough, it ran into its own timeout.
        let basis = if outcome.round_trip < long { Basis::Fact } else { Basis::Lateness };
        return Err(basis.breach("the other call succeeds", outcome));
    }
    lab.carries_on("a timeout")
}

const OUT_OF_RANGE: Row = Row {
    id: "timeout/out-of-range",
    level: Must,
    tags: &[],
    needs: &[Need::TimeoutArgument],
    requirement: "A value past the declared maximum is refused. A negative or huge one does not \
                  end the server.",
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
    let values = match unit {
        Some(Unit::Duration) => {
            [json!("-5s"), json!("2562047h"), json!("99999999999999999999999h")]
        }
        Some(Unit::SecondsText) => [json!("-5"), json!(i64::MAX.to_string()), json!("1e300")],
        _ => [json!(-5), json!(i64::MAX), json!(1e300)],
    };
    for value in values {
        let what = format!("a timeout of {value}");
        lab.attempt(Call::new([]).raw(&field, Some(value)))
            .map_err(|stop| stop.expecting(format!("a reply to {what}")))?;
        lab.carries_on(&what)?;
    }
    Ok(())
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
