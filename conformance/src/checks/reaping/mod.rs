//! The `reaping` area: a call takes its whole tree with it, and nothing else.

pub mod any_tree;
pub mod upkeep;

use super::exec::output::OUTPUT_ROWS;
use super::prelude::*;

pub const ROWS: &[Row] = &[
    ON_TIMEOUT,
    ON_RETURN,
    ORPHANS,
    TERM_IGNORED,
    HELD_PIPE,
    OTHER_GROUPS,
    BELOW_DETACHED,
    STILL_FORKING,
    BYSTANDERS,
];

const ON_TIMEOUT: Row = Row {
    id: "reaping/on-timeout",
    level: Must,
    tags: &[BothRoutes],
    needs: &[Need::ShortTimeout],
    requirement: "After a timeout, children, grandchildren and the shell's `&` jobs are gone.",
    why: "Killing `npm test` alone leaves its workers running, with their ports and locks.",
    fix: "Start the command in a new session, and kill all of it.",
    check: on_timeout,
};

fn on_timeout(lab: &mut Lab) -> Checked {
    let running = lab.start(Call::new(family()).timeout(lab.timeout()?))?;
    running.expire()?;
    running.tree().gone("the timeout's reply").of_kind(Kind::AfterTimeout)?;
    // Such a job ignores Ctrl-C, or is out of its reach.
    let Some((running, job)) = with_a_shell_job(lab, Call::new([Hold]).timeout(lab.timeout()?))?
    else {
        return Ok(());
    };
    running.expire()?;
    job.gone("the timeout's reply to `job &`")
        .of_kinds([Kind::AfterTimeout, Kind::ShellJobSurvived].into())
}

/// A shell with job control puts its own jobs where no fork of the probe's would be.
fn with_a_shell_job(lab: &mut Lab, call: Call) -> Checked<Option<(Running, Tree)>> {
    if lab.tool().arguments.form != Form::Shell {
        return Ok(None);
    }
    let script = lab.script(&[Hold])?;
    let call = call.within(after_a_shell_job(lab, &script));
    let Some(running) = unless_skipped(lab, |lab| lab.start(call))? else { return Ok(None) };
    let job = script.leader_within(timing::patience()).map(|it| it.renamed("the shell's job"));
    Ok(Some((running, Tree::from_iter(job))))
}

const ON_RETURN: Row = Row {
    id: "reaping/on-return",
    level: Must,
    tags: &[BothRoutes],
    needs: &[Need::ClearingUp],
    requirement: "After the command ends, whatever its status or output, `&`, `nohup` and \
                  `disown` jobs are gone.",
    why: "Forgotten background jobs pile up over a day's work.",
    fix: "Sweep the command's session after every exit, not only after a timeout.",
    check: on_return,
};

fn on_return(lab: &mut Lab) -> Checked {
    reaped_on_return(lab, [Step::job("job", []), Step::job("nohup-job", [Ignore(SIGHUP)])])?;
    reaped_off_the_plain_path(lab)?;
    let Some((running, job)) = with_a_shell_job(lab, Call::new([Hold]))? else { return Ok(()) };
    running.release()?;
    job.gone("the reply to `job &`")
}

/// A failure or a cut often leaves the server's code by an exception, past its clean-up.
fn reaped_off_the_plain_path(lab: &mut Lab) -> Checked {
    let cap = lab.switch_cap(4096).filter(|cap| *cap <= 1 << 20);
    let cut = cap.map(|cap| (Flood(Stream::Stdout, Pattern::ascii(cap * 2)), "a cut"));
    let endings = [(Exit(1), "exit code 1"), (Signal(SIGKILL), "death by a signal")];
    endings.into_iter().chain(cut).try_for_each(|(ending, what)| {
        let call = Call::new([Step::job("job", []), Hold, ending]);
        let running = lab.start(call.cap(cap).replacing_shell())?;
        running.leader.go_on(0);
        running.finish()?;
        running.tree().without_leader().gone(&format!("the reply to {what}"))
    })
}

fn reaped_on_return(lab: &mut Lab, steps: impl IntoIterator<Item = Step>) -> Checked {
    let running = lab.start(Call::new(steps.into_iter().chain([Hold])))?;
    running.release()?;
    running.tree().without_leader().gone("the reply")
}

/// Tries both endings, where a timeout can be set.
fn reaped_either_way(lab: &mut Lab, step: Step) -> Checked {
    reaped_on_return(lab, [step.clone()])?;
    let Ok(timeout) = lab.switch_timeout(timing::short_timeout()) else { return Ok(()) };
    let running = lab.start(Call::new([step, Hold]).timeout(timeout))?;
    running.expire()?;
    running.tree().without_leader().gone("the timeout's reply").of_kind(Kind::AfterTimeout)
}

const ORPHANS: Row = Row {
    id: "reaping/orphans",
    level: Must,
    tags: &[],
    needs: &[Need::ClearingUp],
    requirement: "A double-forked descendant whose parent has exited is gone.",
    why: "Walking down from the command's pid misses whatever has lost its parent.",
    fix: "Find the tree by session or process group, not by parent links.",
    check: orphans,
};

fn orphans(lab: &mut Lab) -> Checked {
    reaped_either_way(lab, Orphan("orphan".into(), vec![LeaveStdio, Hold]))
}

const TERM_IGNORED: Row = Row {
    id: "reaping/term-ignored",
    level: Must,
    tags: &[],
    needs: &[Need::Posix, Need::ClearingUp],
    requirement: "A descendant that ignores SIGTERM while the leader obeys it is gone.",
    why: "The leader's death says nothing about the rest.",
    fix: "Send SIGKILL to the whole tree after the grace, even if the leader has gone.",
    check: term_ignored,
};

fn term_ignored(lab: &mut Lab) -> Checked {
    reaped_either_way(lab, Step::job("stubborn-child", [Ignore(SIGTERM)]))
}

const HELD_PIPE: Row = Row {
    id: "reaping/held-pipe",
    level: Must,
    tags: &[BothRoutes],
    needs: &[Need::EndsWithLeader],
    requirement: "A background job that holds stdout, silent or writing, does not delay the \
                  reply or cost the leader's output.",
    why: "`server &` would otherwise block the call for as long as the server runs.",
    fix: "Finish when the leader exits, not at EOF.",
    check: held_pipe,
};

fn held_pipe(lab: &mut Lab) -> Checked {
    let writing = Fork("writing-job".into(), vec![Chatter(timing::chatter())]);
    let jobs = [Step::child("silent-job", []), writing];
    let ended = jobs.into_iter().try_for_each(|job| ends_beside(lab, Some(job)));
    unless_also(lab, ended, OUTPUT_ROWS, |lab| {
        lab.end_all_probes();
        ends_beside(lab, None)
    })
}

fn ends_beside(lab: &mut Lab, job: Option<Step>) -> Checked {
    let outcome = lab.start(Call::new(job.into_iter().chain([Hold, out()])))?.release()?;
    require(outcome.has(Stream::Stdout, OUT), format!("stdout {OUT:?}"), outcome)
        .of_kind(Kind::WrongOutput)
}

const OTHER_GROUPS: Row = Row {
    id: "reaping/other-groups",
    level: Should,
    tags: &[],
    needs: &[Need::Posix, Need::ClearingUp],
    requirement: "A descendant in another process group of the session (`set -m`, GNU \
                  `timeout`) is gone.",
    why: "`timeout 99 job &` changes group without meaning to detach.",
    fix: "Kill by session, not only by process group.",
    check: other_groups,
};

fn other_groups(lab: &mut Lab) -> Checked {
    reaped_either_way(lab, Step::job("job-in-own-group", [NewGroup]))
}

const BELOW_DETACHED: Row = Row {
    id: "reaping/below-detached",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Posix, Need::ClearingUp, Need::Detaching],
    requirement: "A descendant in another process group is gone, although its parent has since \
                  detached.",
    why: "A launcher starts its helpers and then turns into a daemon. They have not detached.",
    fix: "Look for the session's members below detached processes too.",
    check: below_detached,
};

fn below_detached(lab: &mut Lab) -> Checked {
    const JOB: &str = "job-in-own-group";
    let job = || Step::job(JOB, [NewGroup]);
    let is_reaped = |lab: &mut Lab, step| {
        let running = lab.start(Call::new([step, Hold]))?;
        running.release()?;
        running.tree().only(&[JOB]).gone("the reply")
    };
    let below = is_reaped(lab, Step::job("detached", [job(), Setsid]));
    unless_also(lab, below, &["reaping/other-groups"], |lab| is_reaped(lab, job()))
}

const STILL_FORKING: Row = Row {
    id: "reaping/still-forking",
    level: Should,
    tags: &[],
    needs: &[Need::ClearingUp],
    requirement: "A tree that is still forking (bounded: 200 processes) when killed is gone.",
    why: "`make -j` starts new processes between your listing and your kill.",
    fix: "Signal the group, then list and kill again until nothing is left.",
    check: still_forking,
};

fn still_forking(lab: &mut Lab) -> Checked {
    // They ignore SIGTERM, so the tree goes on growing through any grace.
    let spawner = Fork(
        "spawner".into(),
        vec![LeaveStdio, Ignore(SIGTERM), Hold, Swarm(198, timing::fork_gap()), Hold],
    );
    let running = lab.start(Call::new([spawner, Hold]))?;
    running.tree().only(&["spawner"]).go_on();
    if !lab.notifier().holds_within(timing::patience(), || running.tree().len() > 10) {
        return Err(undecided("the tree did not grow"));
    }
    running.release()?;
    running.tree().without_leader().gone("the reply")?;
    // One that was forked last may have yet to report.
    pause(timing::settle_time());
    running.tree().without_leader().gone("the reply")
}

const BYSTANDERS: Row = Row {
    id: "reaping/bystanders",
    level: Must,
    tags: &[Lengthy],
    needs: &[Need::ClearingUpIfAny],
    requirement: "Other calls' trees and unrelated processes are untouched.",
    why: "Killing by name, or everything below the server, takes other work with it.",
    fix: "Signal only the call's own session.",
    check: bystanders,
};

fn bystanders(lab: &mut Lab) -> Checked {
    let script = lab.script(&[Hold])?;
    let _unrelated = lab.start_unrelated(&script)?;
    let unrelated = script.leader_within(timing::patience());
    let mut spared =
        unrelated.ok_or_else(|| undecided("the unrelated process did not start"))?.alone();

    let other = lab.start(Call::new([
        Orphan("orphan".into(), vec![LeaveStdio, Hold]),
        Step::job("child", []),
        Hold,
    ]))?;
    let leaves_a_job = || Call::new([Step::job("job", []), Hold]);
    let ending = match lab.start_beside(&other, leaves_a_job())? {
        Some(ending) => {
            spared.extend(other.tree());
            ending
        }
        None => lab.start(leaves_a_job())?,
    };
    ending.leader.go_on(0);
    ending.finish()?;
    // With one timeout for all calls, the other call would run into it too.
    if lab.timeout_control() == Control::PerCall {
        let timeout = lab.switch_timeout(timing::short_timeout())?;
        let doomed = lab.start(leaves_a_job().timeout(timeout).replacing_shell())?;
        doomed.expire()?;
    }
    spared.survives("another call's end")
}
