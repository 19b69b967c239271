//! How a timeout ends a command, and what the result says of it.

use super::{ends_in_time, is_flagged, time_out};
use crate::checks::prelude::*;

pub const ROWS: &[Row] =
    &[REPORTED, ONLY_WHEN_TRUE, KEEPS_OUTPUT, TERM_IGNORED, STOPPED, TERM_FIRST];

const REPORTED: Row = Row {
    id: "timeout/reported",
    level: Must,
    tags: &[BothRoutes],
    needs: &[Need::ShortTimeout],
    requirement: "The result says that it timed out, and not that it succeeded. The command's true \
                  exit code may stand beside that.",
    why: "The model must know whether to fix the command or to give it more time.",
    fix: "Set a flag, say \"timed out\" in the text, and never report exit code 0.",
    check: reported,
};

fn reported(lab: &mut Lab) -> Checked {
    // The second exits with 0 on SIGTERM, as servers that shut down gracefully do.
    for call in [Call::new([out(), Hold]), Call::new([ExitOnTerm, out(), Hold]).replacing_shell()] {
        let (_, outcome) =
            time_out(lab, call).map_err(|it| it.unless_failed(&["timeout/fires"]))?;
        let expected =
            "the result says that it timed out (if it does, give `timeout_wording` in an adapter)";
        require(outcome.timed_out, expected, &outcome).of_kind(Kind::TimeoutUntold)?;
        let as_a_status = regex!(r"(?i)\b(?:status|state)\W{1,5}(?:success|succeeded|ok)\b");
        let claims_success = outcome.says_it_succeeded()
            || (!outcome.parts.is_error && as_a_status.is_match(&outcome.parts.everything()));
        require(!claims_success, "a timeout does not read as success", outcome)
            .of_kind(Kind::FalseSuccess)?;
    }
    Ok(())
}

const ONLY_WHEN_TRUE: Row = Row {
    id: "timeout/only-when-true",
    level: Must,
    tags: &[BothRoutes],
    needs: &[Need::Timeout],
    requirement: "A command's own exit 124 or 137, or its own words, are not reported as a timeout.",
    why: "A false timeout sends the model off to raise a limit that was never reached.",
    fix: "Report a timeout when your own timer fired, not from the exit status.",
    check: only_when_true,
};

fn only_when_true(lab: &mut Lab) -> Checked {
    let timeout = lab.switch_timeout(timing::long_timeout())?;
    let endings = [Exit(124), Exit(137), Signal(SIGKILL), Signal(SIGTERM)];
    // Only beside a flag can the command's words be told from the server's.
    let has_flag = lab.tool().result.timed_out.as_ref().is_some_and(|flag| flag.is_data());
    let words = has_flag.then(|| Stderr("zq: the command timed out (timeout)".into()));
    endings.into_iter().chain(words).try_for_each(|ending| {
        let expected = format!("no timeout for a command's own {ending:?}");
        let is_said = matches!(ending, Stderr(_));
        let outcome = lab.run(Call::new([ending, Exit(1)]).timeout(timeout).replacing_shell())?;
        let timed_out = if is_said { is_flagged(lab, &outcome) } else { outcome.timed_out };
        require(!timed_out, expected, outcome)
    })
}

const KEEPS_OUTPUT: Row = Row {
    id: "timeout/keeps-output",
    level: Must,
    tags: &[Property, BothRoutes],
    needs: &[Need::ShortTimeout],
    requirement: "Output written before the deadline is returned.",
    why: "The last lines show where the command hung.",
    fix: "Collect output as it comes, and return it with the timeout.",
    check: keeps_output,
};

fn keeps_output(lab: &mut Lab) -> Checked {
    let (_, outcome) = time_out(lab, Call::new([out(), err(), Hold]))?;
    has_both_streams(&outcome, format!("stdout {OUT:?} and stderr {ERR:?}"))?;
    also_for_commands(lab, LOST_OUTPUT, |it| it.ending == Ending::Timeout && it.output.is_short())
}

const TERM_IGNORED: Row = Row {
    id: "timeout/term-ignored",
    level: Must,
    tags: &[],
    needs: &[Need::Posix, Need::ShortTimeout],
    requirement: "A command that ignores SIGTERM is gone all the same.",
    why: "Test runners and shells trap SIGTERM, and a hung one never acts on it.",
    fix: "Follow SIGTERM with SIGKILL after a short grace.",
    check: term_ignored,
};

fn term_ignored(lab: &mut Lab) -> Checked {
    ends_in_time(lab, Call::new([Ignore(SIGTERM), Hold]))
}

const STOPPED: Row = Row {
    id: "timeout/stopped",
    level: Must,
    tags: &[],
    needs: &[Need::Posix, Need::ShortTimeout],
    requirement: "A command that has stopped itself is gone after its timeout all the same.",
    why: "A background process that touches a terminal is stopped, and runs no handler until it \
          is continued.",
    fix: "Send SIGCONT with SIGTERM, and follow with SIGKILL.",
    check: stopped,
};

fn stopped(lab: &mut Lab) -> Checked {
    ends_in_time(lab, Call::new([ExitOnTerm, Suspend, Hold]))
}

const TERM_FIRST: Row = Row {
    id: "timeout/term-first",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Posix, Need::ShortTimeout],
    requirement: "A command gets a signal that it can catch, and a moment (20 ms), before SIGKILL.",
    why: "git leaves `index.lock` behind, and docker its container, when they cannot clean up.",
    fix: "Send SIGTERM to the whole tree, and SIGKILL after a grace, not as soon as its shell is gone.",
    check: term_first,
};

fn term_first(lab: &mut Lab) -> Checked {
    let timeout = lab.timeout()?;
    let running =
        lab.start(Call::new([AwaitSignal, Sleep(timing::TIME_TO_CLEAN_UP)]).timeout(timeout))?;
    let leader = &running.leader;
    running.answers_within(timeout + timing::timeout_grace());
    if !leader.ends_within(timing::timeout_grace()) {
        return blocked(&["timeout/fires"], "the timeout does not end the command");
    }
    has_cleaned_up(leader)
}

/// For a probe that awaited a signal, and has ended.
pub fn has_cleaned_up(leader: &Probe) -> Checked {
    if leader.said_goodbye() {
        return Ok(());
    }
    let observed =
        if leader.rests() > 1 { "SIGKILL cut its handler short" } else { "SIGKILL came at once" };
    // On a busy machine, a sound grace may pass before the command gets its turn.
    Err(Basis::Lateness.breach("SIGTERM, and time to act on it", observed).of_kind(Kind::Killed))
}
