//! The `session` area: in a lasting shell, no command spoils the next.

use proptest::sample::select;
use serde::{Deserialize, Serialize};

use super::prelude::*;

pub const ROWS: &[Row] = &[USABLE_AFTER_TIMEOUT, NO_BLEED, BAD_SYNTAX, SHELL_EXIT, CLOSE_REAPS];

const EARLIER: &str = "zqEARLIERzq";

fn next_command() -> Call {
    Call::new([Stdout(format!("{OUT}\n")), Exit(7)])
}

fn has_its_own_result(lab: &Lab, outcome: &Outcome) -> bool {
    let is_alone = !outcome.has(Stream::Stdout, EARLIER) || lab.tool().shows_a_screen();
    outcome.has(Stream::Stdout, OUT) && outcome.has_status(7) && !outcome.timed_out && is_alone
}

fn next_command_works(lab: &mut Lab, after: &str) -> Checked {
    let expected = format!("after {after}, the next command runs and gets its own result");
    let Attempt { outcome, leader } =
        lab.attempt(next_command()).map_err(|stop| stop.expecting(&expected))?;
    require(leader.is_some(), &expected, format!("it never ran: {outcome}"))?;
    require(has_its_own_result(lab, &outcome), expected, outcome)
}

const USABLE_AFTER_TIMEOUT: Row = Row {
    id: "session/usable-after-timeout",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Session, Need::ShortTimeoutIfAny],
    requirement: "After a timeout or a stop, the next command runs and gets its own result.",
    why: "The session holds the directory and the variables that the rest of the work needs.",
    fix: "End the command and spare the shell, then read up to that command's own end mark.",
    check: usable_after_timeout,
};

fn usable_after_timeout(lab: &mut Lab) -> Checked {
    let hangs = || Call::new([Stdout(format!("{EARLIER}\n")), Hold]);
    let has_a_stop = lab.tool().handle.iter().any(|handle| !handle.stop.is_empty());
    let timeout = lab.timeout().ok();
    if timeout.is_none() && !has_a_stop {
        return unmet("there is no timeout, and no way to stop a command but to close its session");
    }
    if has_a_stop {
        let job = lab.start_job(hangs())?;
        job.stop()?;
        if !job.leader.ends_within(timing::promptly()) {
            let observed = "a stop does not end the command";
            return Err(Basis::Lateness.blocked(&["job/stop-kills-tree"], observed));
        }
        job.finish()?;
        next_command_works(lab, "a stop")?;
    }
    if timeout.is_some() {
        let running = lab.start(hangs().timeout(timeout))?;
        running.expire().map_err(|stop| stop.unless_failed(&["timeout/fires"]))?;
        next_command_works(lab, "a timeout")?;
    }
    Ok(())
}

const NO_BLEED: Row = Row {
    id: "session/no-bleed",
    level: Must,
    tags: &[Property, Since(2)],
    needs: &[Need::Session, Need::NoScreen],
    requirement: "A result holds no earlier command's output or status. Output that looks like a \
                  prompt does not end a command.",
    why: "A model cannot tell whose output it is looking at.",
    fix: "End each command with a random mark and its status, and read up to that mark.",
    check: no_bleed,
};

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Command {
    /// What it prints after its marker, before it goes quiet for a while.
    prompt: Option<String>,
    ends_its_line: bool,
    code: u8,
}

fn no_bleed(lab: &mut Lab) -> Checked {
    const PROMPTS: &[&str] = &["$ ", "# ", "> ", ">>> ", "me@host:~$ ", "bash-5.2$ "];
    lab.fewer_cases(4);
    let prompt = proptest::option::weighted(0.2, select(PROMPTS).prop_map(String::from));
    let command = (prompt, any::<bool>(), 0..100u8)
        .prop_map(|(prompt, ends_its_line, code)| Command { prompt, ends_its_line, code });
    let with_prompt =
        |prompt: &&str| Command { prompt: Some(prompt.to_string()), ends_its_line: true, code: 3 };
    let mut commands_so_far = 0;
    lab.for_all(
        vec(command, 2..5),
        [PROMPTS.iter().map(with_prompt).collect()],
        |lab, commands| {
            commands.iter().try_for_each(|command| {
                commands_so_far += 1;
                keeps_to_itself(lab, command, commands_so_far)
            })
        },
    )?;
    no_late_complaint(lab)
}

/// The shell's words about bad syntax come from no probe, and at a time of their own.
fn no_late_complaint(lab: &mut Lab) -> Checked {
    if lab.tool().arguments.form != Form::Shell || !lab.tool().tells_end() {
        return Ok(());
    }
    let sent = lab.send(Call::line("echo \"zq"))?;
    // Whether it is answered, and the next command runs, is the matter of session/bad-syntax.
    if sent.reply_until(Instant::now() + timing::promptly()).is_none() {
        lab.dismiss_server();
        return Ok(());
    }
    let outcome = lab.attempt(next_command()).and_then(Attempt::must_have_run);
    let outcome = outcome.map_err(|stop| stop.unless_failed(&["session/bad-syntax"]))?;
    let complaint = regex!("(?i)syntax error|unexpected EOF|unterminated");
    let has_bled = Stream::BOTH.iter().any(|stream| complaint.is_match(&outcome.output(*stream)));
    require(!has_bled, "no complaint about an earlier command's unclosed quote", outcome)
}

fn keeps_to_itself(lab: &mut Lab, command: &Command, number: usize) -> Checked {
    let [first, last] = ["A", "B"].map(|part| format!("zq{part}{number}zq"));
    let mut steps = vec![Stderr(format!("{first}\n"))];
    if let Some(prompt) = &command.prompt {
        steps.extend([Stdout(prompt.clone()), Sleep(timing::settle_time() * 2)]);
    }
    let end = if command.ends_its_line { "\n" } else { "" };
    steps.extend([Stdout(format!("{last}{end}")), Exit(command.code)]);
    let outcome = lab.attempt(Call::new(steps))?.must_have_run()?;
    let shown = Stream::BOTH.map(|stream| outcome.output(stream)).concat();
    let is_foreign = |found: regex::Match| ![&first, &last].contains(&&found.as_str().to_owned());
    let has_foreign = regex!("zq[AB][0-9]+zq").find_iter(&shown).any(is_foreign);
    require(
        !has_foreign && outcome.has(Stream::Stdout, &last) && outcome.has_status(command.code),
        format!("exit code {} and {last}, with no earlier command's output", command.code),
        outcome,
    )
}

const BAD_SYNTAX: Row = Row {
    id: "session/bad-syntax",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Session, Need::Shell, Need::Status],
    requirement: "An unclosed quote gets an answer, and does not swallow the next command.",
    why: "Models get quoting wrong, and a shell then waits for the rest for ever.",
    fix: "Hand the command to the shell as one quoted word for `eval`, or in a file.",
    check: bad_syntax,
};

fn bad_syntax(lab: &mut Lab) -> Checked {
    let timeout = lab.switch_timeout(timing::short_timeout() * 2).ok();
    ["echo \"zq", "echo 'zq"].into_iter().try_for_each(|line| {
        let sent = lab.send(Call::line(line).timeout(timeout))?;
        let patience = timeout.unwrap_or_default() + timing::timeout_grace();
        if !sent.answers_within(patience) && lab.tool().can_stop() {
            // A job that waits for more input has been handed back, which is an answer.
            sent.cancel();
            if lab.tool().handle.iter().all(|handle| handle.stop.is_empty()) {
                return Ok(());
            }
        }
        sent.finish().map_err(|stop| stop.expecting(format!("an answer to `{line}`")))?;
        next_command_works(lab, &format!("`{line}`"))
    })
}

const SHELL_EXIT: Row = Row {
    id: "session/shell-exit",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Session, Need::Shell],
    requirement: "After `exit`, the next command runs or is refused clearly.",
    why: "Scripts end in `exit`, and a dead shell that takes commands in silence loses them all.",
    fix: "Notice the shell's exit; then start a new one, or refuse and say why.",
    check: shell_exit,
};

fn shell_exit(lab: &mut Lab) -> Checked {
    let expected = "after `exit`, the next command runs or is refused";
    lab.run(Call::new([]))?;
    lab.send(Call::verbatim(&["exit", "3"]))?
        .finish()
        .map_err(|it| it.expecting("an answer to `exit`"))?;
    pause(timing::settle_time());
    let Attempt { outcome, leader } =
        lab.attempt(next_command()).map_err(|stop| stop.expecting(expected))?;
    let says_why = || {
        regex!("(?i)exited|closed|dead|not (running|alive)").is_match(&outcome.parts.everything())
    };
    let holds = match leader {
        Some(_) => has_its_own_result(lab, &outcome),
        None => outcome.is_refusal() || says_why(),
    };
    require(holds, expected, outcome)
}

const CLOSE_REAPS: Row = Row {
    id: "session/close-reaps",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Session, Need::Close],
    requirement: "Closing a session ends all that was started in it and has not detached.",
    why: "A session's `&` jobs may outlive their command, but nothing can reach them after the close.",
    fix: "Kill every process in the shell's session; a hang-up does not reach `nohup` jobs.",
    check: close_reaps,
};

fn close_reaps(lab: &mut Lab) -> Checked {
    let script = lab.script(&[Hold])?;
    let stubborn = [SIGHUP, SIGTERM].map(Ignore);
    let mut call = Call::new([Step::job("child", []), Step::job("nohup-child", stubborn), Hold]);
    if lab.tool().arguments.form == Form::Shell {
        call = call.within(after_a_shell_job(lab, &script));
    }
    let earlier = lab.start(call)?;
    script.leader_within(timing::promptly());
    earlier.leader.go_on(0);
    earlier.finish()?;
    let mut left = earlier.tree().without_leader();
    left.extend(script.leader().map(|job| job.renamed("the shell's job")));
    // Only a handle leaves the caller free to close a session while its command runs.
    if lab.tool().handle.is_some() {
        left.extend(lab.start_job(Call::new([Hold]))?.tree());
    }
    earlier.close_session()?;
    left.await_end(timing::timeout_grace() - timing::promptly());
    left.gone("the close and a grace")
}
