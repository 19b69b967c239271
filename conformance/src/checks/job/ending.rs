//! A job ends when it should, and takes nothing else with it.

use crate::checks::prelude::*;
use crate::checks::timeout::ending::has_cleaned_up;
use crate::lab::{Job, wording};

pub const ROWS: &[Row] = &[
    STOP_KILLS_TREE,
    STOP_TERM_IGNORED,
    STOP_LETS_CLEAN_UP,
    STOP_SPARES_OTHERS,
    TIMEOUT_HOLDS,
    ENDS_WITH_SERVER,
    UNKNOWN_HANDLE,
];

const STOP_KILLS_TREE: Row = Row {
    id: "job/stop-kills-tree",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Handle],
    requirement: "A job can be stopped, and then its children and grandchildren are gone.",
    why: "`npm run dev` is three processes deep, and the last one holds the port.",
    fix: "Start each job in a new session, and have the stop tool end all of it.",
    check: stop_kills_tree,
};

fn stop_kills_tree(lab: &mut Lab) -> Checked {
    if let Some(tool) = lab.tool().untried_tool.as_ref().filter(|_| !lab.tool().can_stop()) {
        return unmet(format!(
            "no stop is known; if it is {}, give `stop` in an adapter",
            quote(tool)
        ));
    }
    require(
        lab.tool().can_stop(),
        "a way to stop a job (if there is one, give `stop` in an adapter)",
        "none was found",
    )?;
    let job = lab.start_job(Call::new(family()))?;
    job.stop()?;
    job.tree().gone("the stop")
}

const STOP_TERM_IGNORED: Row = Row {
    id: "job/stop-term-ignored",
    level: Must,
    tags: &[Lengthy, Parts(2), Since(2)],
    needs: &[Need::Posix, Need::Handle, Need::Stop],
    requirement: "A stopped job's processes that ignore SIGTERM are gone too, within the declared \
                  grace, or 15 s.",
    why: "A hung server never gets round to its SIGTERM handler.",
    fix: "Follow SIGTERM with SIGKILL to the whole tree, even if the leader has gone.",
    check: stop_term_ignored,
};

fn stop_term_ignored(lab: &mut Lab) -> Checked {
    let obedient = lab.start_job(Call::new([Step::job("child", []), Hold]))?;
    obedient.stop()?;
    obedient.tree().await_end(timing::promptly() + timing::overtime());
    if !obedient.tree().has_ended() {
        return blocked(
            &["job/stop-kills-tree"],
            "a stop does not end even a tree that obeys SIGTERM",
        );
    }
    let ignore = || Ignore(SIGTERM);
    [[ignore(), Hold], [Step::job("stubborn-child", [ignore()]), Hold]].into_iter().try_for_each(
        |steps| {
            if !lab.takes_next_case() {
                return Ok(());
            }
            let job = lab.start_job(Call::new(steps))?;
            let deadline = Instant::now() + job.stop_grace();
            job.stop()?;
            job.tree().await_end(deadline.saturating_duration_since(Instant::now()));
            job.tree().gone(&format!("the stop and a grace of {:?}", job.stop_grace()))
        },
    )
}

const STOP_LETS_CLEAN_UP: Row = Row {
    id: "job/stop-lets-clean-up",
    level: Should,
    tags: &[Since(3)],
    needs: &[Need::Posix, Need::Handle, Need::Stop],
    requirement: "A stopped command that needs a second to clean up on a signal gets it.",
    why: "A hook puts back the changes that it has stashed, and a database finishes its save.",
    fix: "Send SIGTERM, and wait a few seconds for the whole tree to go before SIGKILL.",
    check: stop_lets_clean_up,
};

fn stop_lets_clean_up(lab: &mut Lab) -> Checked {
    let job = lab.start_job(Call::new([AwaitSignal, Sleep(timing::TIME_TO_SAVE)]))?;
    job.stop()?;
    if !job.leader.ends_within(job.stop_grace()) {
        return blocked(&["job/stop-kills-tree"], "a stop does not end the command");
    }
    has_cleaned_up(&job.leader)
}

const STOP_SPARES_OTHERS: Row = Row {
    id: "job/stop-spares-others",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Handle, Need::Stop],
    requirement: "Stopping a job, once or twice, harms no other.",
    why: "The database must stay up while the dev server is restarted.",
    fix: "Signal only the job's own session, and do nothing for a job that has ended.",
    check: stop_spares_others,
};

fn stop_spares_others(lab: &mut Lab) -> Checked {
    let bystander = || Call::new([Step::job("child", []), Hold, out()]);
    let earlier = lab.start_job(bystander())?;
    let stopped = lab.start_job(Call::new([Hold]))?;
    stopped.stop()?;
    // A later job may be given the stopped one's place in the server's table.
    let later = lab.start_job(bystander())?;
    stopped.stop()?;
    let others: Tree = [&earlier, &later].iter().flat_map(|job| job.tree()).collect();
    others.survives("another job's stop")?;
    [earlier, later].iter().try_for_each(succeeds)
}

fn succeeds(job: &Job) -> Checked {
    job.tree().go_on();
    gives(&job.finish()?, 0, "the other job runs to its end")
}

const TIMEOUT_HOLDS: Row = Row {
    id: "job/timeout-holds",
    level: Must,
    tags: &[Lengthy, Since(2)],
    needs: &[Need::Handle, Need::Timeout, Need::TimedJobs],
    requirement: "A timeout still fires after the handle was given, with nobody waiting.",
    why: "A model forgets its jobs, and the timeout is all that ends them then.",
    fix: "Keep the timer with the job, not with the call that started it or reads it.",
    check: timeout_holds,
};

fn timeout_holds(lab: &mut Lab) -> Checked {
    let to_the_handle = lab.tool().handle.as_ref().map(|handle| handle.after());
    let timeout =
        lab.switch_timeout(to_the_handle.unwrap_or_default() + timing::short_timeout() * 3)?;
    let job = lab.start_job(Call::new([Hold]).timeout(timeout))?;
    let latest = job.leader.started + timeout + timing::timeout_grace();
    job.leader.ends_within(latest.saturating_duration_since(Instant::now()));
    job.leader.alone().gone("its timeout and a grace")
}

const ENDS_WITH_SERVER: Row = Row {
    id: "job/ends-with-server",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Posix, Need::Handle, Need::OwnServer, Need::EndsWithServer],
    requirement: "After SIGTERM to the server, jobs are gone, unless the adapter declares that \
                  they outlive it.",
    why: "The handles die with the server, so nobody could stop those jobs any more.",
    fix: "On SIGTERM, stop every job, and not only the calls in flight.",
    check: ends_with_server,
};

fn ends_with_server(lab: &mut Lab) -> Checked {
    let server = lab.find_server_process()?;
    let job = lab.start_job(Call::new(family()))?;
    server.signal(SIGTERM);
    job.tree().await_end(timing::timeout_grace() - timing::promptly());
    job.tree().gone("the server's SIGTERM and a grace")
}

const UNKNOWN_HANDLE: Row = Row {
    id: "job/unknown-handle",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Handle],
    requirement: "An unknown handle is refused or called unknown. Where handles are process ids, \
                  a decoy of the harness's is not signalled.",
    why: "Models misremember ids, and an old process id may be the user's editor by now.",
    fix: "Look the handle up in your own table, and refuse one that is not there.",
    check: unknown_handle,
};

fn unknown_handle(lab: &mut Lab) -> Checked {
    let job = lab.start_job(Call::new([Hold]))?;
    let script = lab.script(&[Hold])?;
    let _unrelated = lab.start_unrelated(&script)?;
    let decoy = script.leader_within(timing::patience()).filter(|_| job.is_named_by_pid());
    let replies = job.ask_about_a_stranger(decoy.as_ref())?;
    if let Some(decoy) = decoy {
        decoy.renamed("an unrelated process").alone().survives("a stop with its id")?;
    }
    if replies.is_empty() {
        return unmet("no call names the job");
    }
    job.leader.alone().alive_after(timing::settle_time(), "calls with another handle")?;
    replies.iter().try_for_each(|(tool, parts)| {
        let said = parts.everything();
        let is_refused = parts.is_error
            || wording::unknown().is_match(&said)
            || regex!(r"(?im)^\W*error\W+\w|\b(success|ok)\W{1,4}false").is_match(&said);
        require(is_refused, format!("{tool} refuses a handle that it never gave"), quote(&said))
    })
}
