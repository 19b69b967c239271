//! A timeout fires at its deadline, no sooner, and for its own call alone.

use super::ends_in_time;
use crate::checks::prelude::*;
use crate::lab::never_ran;

pub const ROWS: &[Row] = &[FIRES, PUNCTUAL, NOT_EARLY, WALL_CLOCK, BLOCKED_STDIN, INDEPENDENT];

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
    if lab.tool().arguments.form == Form::Shell {
        // For a lone command bash gives up its place, and a kill of the shell alone looks right.
        unless_skipped(lab, |lab| ends_in_time(lab, Call::new([Hold]).within("{}; true")))?;
    }
    // A timer that runs slow is still within the grace of a short timeout.
    lab.switch_timeout(timing::short_timeout() * 3)?;
    ends_in_time(lab, Call::new([Hold]))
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
    let (kind, observed) = match running.reply_until(deadline + watched) {
        Some(reply) if reply.at <= deadline + bound => {
            return reply.outcome().map(drop);
        }
        Some(reply) => (Kind::LateAtDeadline, format!("one after {:.1?}", reply.at - deadline)),
        None => (Kind::NoReplyAtDeadline, format!("none after {watched:?}")),
    };
    Err(Basis::Lateness
        .breach(format!("a reply within {bound:?} of the deadline"), observed)
        .of_kind(kind))
}

const NOT_EARLY: Row = Row {
    id: "timeout/not-early",
    level: Must,
    tags: &[Lengthy, Parts(5), Property],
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
        let faults = kinds_where([
            (outcome.timed_out, Kind::TimedOut),
            (!outcome.has_status(7), Kind::WrongExit),
        ]);
        let expected = format!("exit code 7 from a command that takes {percent}% of {timeout:?}");
        Err(basis
            .breach(expected, format!("after {:.0?}, {outcome}", outcome.round_trip))
            .of_kinds(faults))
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
        let unstarted = format!("the command did not start within {timeout:?}");
        return Err(outcome.map_or(Basis::Lateness.blocked(&[], unstarted), |it| never_ran(&it)));
    };
    if let Some(ended) = leader.ended().into_iter().chain(replied).min().filter(|at| *at < until) {
        return Err(breach(
            format!("a command with a timeout of {timeout:?} runs for {percent}% of it"),
            format!("the call was ended after {:.1?}", ended - since),
        )
        .of_kind(Kind::EndedEarly));
    }
    sent.tree().go_on();
    outcome.map_or_else(|| sent.finish(), Ok).map(drop)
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
    let doomed = lab.start(Call::new([Hold]).timeout(timeout))?;
    if !per_call {
        // Both have the same timeout, so the other has to start later.
        pause_until(doomed.leader.started + timeout * 3 / 4);
    }
    let long = if per_call { lab.switch_timeout(timing::long_timeout())? } else { timeout };
    let other = lab.send(Call::new([Hold, out()]).timeout(long))?;
    // Not its reply, which a server that takes one call at a time may hold back.
    let has_fired = || doomed.leader.ended().is_some() || doomed.has_answered();
    let latest = doomed.leader.started + timeout + timing::timeout_grace();
    if !lab.notifier().holds_within(latest.saturating_duration_since(Instant::now()), has_fired) {
        return Err(Basis::Lateness.blocked(&["timeout/fires"], "the timeout does not fire"));
    }
    other.await_leader(timing::patience());
    pause(timing::settle_time() * 2);
    other.tree().go_on();
    let outcome = other.finish()?;
    if !(outcome.has_status(0) && outcome.has(Stream::Stdout, OUT)) || outcome.timed_out {
        // If we were slow enough, it ran into its own timeout.
        let basis = if outcome.round_trip < long { Basis::Fact } else { Basis::Lateness };
        return Err(basis.breach("the other call succeeds", outcome).of_kind(Kind::Killed));
    }
    lab.carries_on("a timeout")
}
