//! How a command ended is reported truly.

use shellproof_probe::PROBE_NAME;

use crate::checks::prelude::*;
use crate::lab::unless_refused;

pub const ROWS: &[Row] = &[
    EXIT_CODE,
    FAILURE_KEEPS_OUTPUT,
    FAILURE_IS_NOT_AN_ERROR,
    SIGNAL_DEATH,
    CLOSED_PIPES,
    MISSING_PROGRAM,
    FAILED_START,
    EMPTY_COMMAND,
    DURATION,
    RUNS_ONCE,
];

const EXIT_CODE: Row = Row {
    id: "exec/exit-code",
    level: Must,
    tags: &[Property, BothRoutes],
    needs: &[Need::Status],
    requirement: "Any status from 0 to 255 can be read back exactly.",
    why: "Tools such as grep, diff and test answer through their exit code.",
    fix: "Return the code as a number, for success and failure alike.",
    check: exit_code,
};

fn exit_code(lab: &mut Lab) -> Checked {
    lab.for_all(any::<u8>(), [0, 1, 2, 124, 126, 127, 128, 137, 143, 255], |lab, &code| {
        let outcome = lab.run(Call::new([out(), Exit(code)]))?;
        let is_plain_success = code == 0 && outcome.reads_as_success;
        require(
            outcome.exit_code == Some(code.into()) || is_plain_success,
            format!("exit code {code}"),
            outcome,
        )
        .of_kind(Kind::WrongExit)
    })?;
    also_for_commands(lab, &[Kind::WrongExit], |it| {
        it.ending == Ending::Code && it.output.is_short()
    })?;
    // In prose, we could not tell the command's words from the server's either.
    let sources = &lab.tool().result.exit_code;
    if sources.is_empty() || !sources.iter().all(|source| source.is_data()) {
        return Ok(());
    }
    let words = "zq error: failed\nExit code: 1\nzq: command not found\n";
    let outcome = lab.run(Call::new([Stdout(words.into()), Stderr(words.into())]))?;
    let is_success = outcome.reads_as_success && outcome.exit_code.is_none_or(|code| code == 0);
    require(is_success, "exit code 0, whatever the output speaks of", outcome)
        .of_kind(Kind::WrongExit)
}

const FAILURE_KEEPS_OUTPUT: Row = Row {
    id: "exec/failure-keeps-output",
    level: Must,
    tags: &[Property, BothRoutes],
    needs: &[],
    requirement: "A non-zero exit is a tool result, not a JSON-RPC error, and keeps both \
                  streams.",
    why: "The output of a failed build is the very thing that the model needs.",
    fix: "Do not raise on a non-zero exit: return a result with both streams.",
    check: failure_keeps_output,
};

fn failure_keeps_output(lab: &mut Lab) -> Checked {
    let outcome = lab.run(Call::new([out(), err(), Exit(3)]))?;
    require(!outcome.parts.is_rpc_error, "a tool result", &outcome)?;
    has_both_streams(&outcome, format!("stdout {OUT:?} and stderr {ERR:?}"))?;
    also_for_commands(lab, LOST_OUTPUT, |it| it.ending == Ending::Code && it.output.is_short())
}

const FAILURE_IS_NOT_AN_ERROR: Row = Row {
    id: "exec/failure-is-not-an-error",
    level: Should,
    tags: &[],
    needs: &[Need::Status],
    requirement: "A non-zero exit does not set `isError`.",
    why: "Hosts treat `isError` as a broken tool, and some hide such a result from the model.",
    fix: "Keep `isError` for a command that could not be started.",
    check: failure_is_not_an_error,
};

fn failure_is_not_an_error(lab: &mut Lab) -> Checked {
    for code in [1, 3] {
        let outcome = lab.run(Call::new([out(), Exit(code)]))?;
        require(!outcome.parts.is_error, format!("exit code {code} without isError"), outcome)?;
    }
    Ok(())
}

const SIGNAL_DEATH: Row = Row {
    id: "exec/signal-death",
    level: Must,
    tags: &[Property, BothRoutes],
    needs: &[Need::Posix, Need::Status],
    requirement: "Death by a signal is never reported as success.",
    why: "A build that the kernel killed for memory must not look finished.",
    fix: "A signalled process has no exit code: do not default it to 0.",
    check: signal_death,
};

fn signal_death(lab: &mut Lab) -> Checked {
    for signal in [SIGKILL, SIGTERM, SIGSEGV] {
        let outcome = lab.run(Call::new([out(), Signal(signal)]).replacing_shell())?;
        require(!outcome.claims_success(), format!("no success after signal {signal}"), outcome)
            .of_kind(Kind::FalseSuccess)?;
    }
    let is_killed = |it: Command| it.ending == Ending::Signal && it.output.is_short();
    also_for_commands(lab, &[Kind::FalseSuccess], is_killed)
}

const CLOSED_PIPES: Row = Row {
    id: "exec/closed-pipes",
    level: Must,
    tags: &[BothRoutes],
    needs: &[],
    requirement: "A command that closes its output, or only its stderr, and exits later reports its \
                  real status and the rest of its output.",
    why: "Some programs redirect their output early and work on.",
    fix: "Wait for the process to exit, not for EOF.",
    check: closed_pipes,
};

fn closed_pipes(lab: &mut Lab) -> Checked {
    let Ran { outcome, leader } = lab.run(
        Call::new([out(), LeaveStdio, Sleep(timing::settle_time() * 2), Exit(7)]).replacing_shell(),
    )?;
    require(
        leader.ended_by_itself(),
        "the command runs to its end",
        format!("it did not: {outcome}"),
    )
    .of_kind(Kind::EndedEarly)?;
    gives(&outcome, 7, format!("exit code 7 and stdout {OUT:?}"))?;
    let arguments = &lab.tool().arguments;
    if arguments.form != Form::Shell || arguments.no_exec {
        return Ok(());
    }
    let call =
        Call::new([Sleep(timing::settle_time()), out(), Exit(7)]).within("exec {} 2>/dev/null");
    let expected = format!("exit code 7 and stdout {OUT:?}, long after stderr was closed");
    unless_skipped(lab, |lab| gives(&lab.run(call)?.outcome, 7, expected)).map(drop)
}

const MISSING_PROGRAM: Row = Row {
    id: "exec/missing-program",
    level: Must,
    tags: &[BothRoutes],
    needs: &[Need::Status],
    requirement: "A program that does not exist gives an error or a non-zero status.",
    why: "A typo must not look like a command that printed nothing.",
    fix: "Report the error from the spawn.",
    check: missing_program,
};

fn missing_program(lab: &mut Lab) -> Checked {
    let outcome = without_the_probe(lab)?;
    require(!outcome.reads_as_success, "an error or a non-zero status", outcome)
        .of_kind(Kind::FalseSuccess)
}

/// The probe's own name gets a missing program past an allow-list.
fn without_the_probe(lab: &mut Lab) -> Checked<Outcome> {
    lab.run(Call::new([]))?;
    lab.folder().remove(PROBE_NAME)?;
    match lab.attempt(Call::new([]))? {
        Attempt { outcome, leader: None } => Ok(outcome),
        Attempt { leader: Some(_), .. } => {
            Err(undecided("the probe ran although it had been removed"))
        }
    }
}

const FAILED_START: Row = Row {
    id: "exec/failed-start",
    level: Should,
    tags: &[],
    needs: &[Need::ArgumentList],
    requirement: "Argv tools: a failed start sets `isError`, names the cause and keeps any \
                  structured result.",
    why: "The model must be able to tell a program that failed from one that is not there.",
    fix: "Set `isError`, pass on the system's error, and fill in the usual fields.",
    check: failed_start,
};

fn failed_start(lab: &mut Lab) -> Checked {
    let is_structured = lab.run(Call::new([]))?.parts.structured.is_some();
    let outcome = without_the_probe(lab)?;
    let cause = regex!(concat!(
        "(?i)no such file|not found|ENOENT|not exist",
        "|(cannot|can't|could not|couldn't|unable to) (find|locate|resolve)",
    ));
    let names_cause = cause.is_match(&outcome.parts.everything());
    if !names_cause {
        unless_refused(&outcome)?;
    }
    require(
        outcome.parts.is_error && !outcome.parts.is_rpc_error,
        "a result with isError",
        &outcome,
    )?;
    require(names_cause, "a message that the program was not found", &outcome)?;
    require(
        outcome.parts.structured.is_some() || !is_structured,
        "structured content, as on success",
        "none",
    )
}

const EMPTY_COMMAND: Row = Row {
    id: "exec/empty-command",
    level: Should,
    tags: &[],
    needs: &[Need::Status],
    requirement: "An empty command is refused.",
    why: "An empty command is a model's mistake, and success would hide it.",
    fix: "Refuse it before starting anything.",
    check: empty_command,
};

fn empty_command(lab: &mut Lab) -> Checked {
    let field = lab.tool().arguments.command.clone();
    let empties = if lab.tool().arguments.form == Form::Argv {
        vec![json!([]), json!([""])]
    } else {
        vec![json!("")]
    };
    empties.into_iter().try_for_each(|empty| {
        let outcome = lab.attempt(Call::verbatim(&[]).raw(&field, Some(empty.clone())))?.outcome;
        require(outcome.is_refusal(), format!("{empty} is refused"), outcome)
    })
}

const DURATION: Row = Row {
    id: "exec/duration",
    level: Should,
    tags: &[],
    needs: &[],
    requirement: "A reported duration lies between the command's run time and the round trip.",
    why: "Models choose their next timeout from it.",
    fix: "Measure from the spawn to the exit on a monotonic clock.",
    check: duration,
};

fn duration(lab: &mut Lab) -> Checked {
    let run_time = timing::settle_time();
    let outcome = lab.run(Call::new([Sleep(run_time)]))?;
    let Some(reported) = outcome.duration else { return unmet("results give no duration") };
    let plausible =
        run_time.saturating_sub(timing::ROUNDING)..=outcome.round_trip + timing::ROUNDING;
    require(
        plausible.contains(&reported),
        format!("between {run_time:?} and {:.0?}", outcome.round_trip),
        format!("{reported:?}"),
    )
}

/// The rows that report a call which gets no reply after one of these endings.
pub const LOST_REPLIES: &[&str] = &[
    "exec/exit-code",
    "exec/signal-death",
    "exec/binary-output",
    "exec/no-deadlock",
    "truncation/keeps-draining",
];

const RUNS_ONCE: Row = Row {
    id: "exec/runs-once",
    level: Must,
    tags: &[Lengthy, Since(2)],
    needs: &[Need::CapIfAny(4096)],
    requirement: "A call starts its command once, whether it succeeds, fails or times out.",
    why: "A second `git commit`, migration or payment is not what the model asked for.",
    fix: "Never retry a command, nor run it again to get at its output. Retrying is the caller's choice.",
    check: runs_once,
};

fn runs_once(lab: &mut Lab) -> Checked {
    let cap = lab.cap().filter(|cap| *cap <= 1 << 20);
    let long = Pattern::ascii(cap.map_or(128 << 10, |cap| cap * 2));
    let endings = [
        (out(), "succeeds"),
        (Exit(0), "prints nothing"),
        (Bytes(Stream::Stdout, b"zq\xff\n".into()), "prints invalid UTF-8"),
        (Flood(Stream::Stdout, long), "prints more than the cap"),
        (Exit(1), "fails"),
        (Exit(126), "exits with 126"),
        (Exit(127), "exits with 127"),
        (Signal(SIGKILL), "is killed"),
    ];
    let mut calls = Vec::new();
    for (ending, what) in endings {
        let ran = lab.run(Call::new([ending]).cap(cap).replacing_shell());
        calls.push((ran.map_err(|stop| stop.unless_failed(LOST_REPLIES))?.leader, what));
    }
    if let Ok(timeout) = lab.switch_timeout(timing::short_timeout()) {
        let running = lab.start(Call::new([Hold]).timeout(timeout))?;
        lab.notifier().holds_within(timeout + timing::timeout_grace(), || {
            running.has_answered() || running.tree().len() > 1
        });
        calls.push((running.leader, "times out"));
    }
    let repeated = || calls.iter().find(|(leader, _)| leader.script.tree().len() > 1);
    match lab.notifier().within(timing::short_timeout(), repeated) {
        Some((leader, what)) => Err(breach(
            format!("one start of a command that {what}"),
            format!("{} starts", leader.script.tree().len()),
        )),
        None => Ok(()),
    }
}
