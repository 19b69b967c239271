//! A wait for a job ends when it should, and only watches.

use super::reading::reads_as_running;
use crate::checks::prelude::*;

pub const ROWS: &[Row] = &[WAIT_HARMLESS, WAIT_PROMPT];

const WAIT_HARMLESS: Row = Row {
    id: "job/wait-harmless",
    level: Must,
    tags: &[Lengthy, Since(2)],
    needs: &[Need::Handle, Need::Wait],
    requirement: "A wait that runs out, or is cancelled, leaves the job running.",
    why: "Hosts give up on a long call, and the build behind it must go on.",
    fix: "Let a wait only watch the job: its timer and its cancellation end the wait alone.",
    check: wait_harmless,
};

fn wait_harmless(lab: &mut Lab) -> Checked {
    let job = lab.start_job(Call::new([Hold]))?;
    let is_unharmed = |lab: &Lab, event: &str| {
        job.leader.alone().alive_after(timing::settle_time() * 2, event)?;
        if lab.tool().tells_end() {
            reads_as_running(&job, &format!("after {event}"))
        } else {
            Ok(())
        }
    };
    let wait = job.begin_wait(timing::short_timeout())?;
    if lab.wait_ended(wait, wait.sent + timing::patience())?.is_none() {
        return Err(Basis::Silence.breach("a short wait runs out", "no reply"));
    }
    is_unharmed(lab, "a wait that ran out")?;
    let wait = job.begin_wait(timing::short_timeout() * 3)?;
    if lab.wait_ended(wait, wait.sent + timing::settle_time())?.is_none() {
        lab.cancel_wait(wait)?;
    }
    is_unharmed(lab, "a cancelled wait")
}

const WAIT_PROMPT: Row = Row {
    id: "job/wait-prompt",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Handle, Need::Wait, Need::JobStatus],
    requirement: "A wait returns promptly when the job ends.",
    why: "A model asks for a long wait because it does not know how long the work will take.",
    fix: "Wait on the job's exit with a timeout; do not sleep for the whole wait.",
    check: wait_prompt,
};

fn wait_prompt(lab: &mut Lab) -> Checked {
    let job = lab.start_job(Call::new([Hold]))?;
    // An echo or a prompt that is still unread would end the wait.
    job.look()?;
    let wait = job.begin_wait(timing::patience())?;
    if lab.wait_ended(wait, wait.sent + timing::settle_time())?.is_some() {
        return unmet("a wait returns at once, although the job is running and silent");
    }
    job.leader.go_on(0);
    let bound = timing::promptly();
    match lab.wait_ended(wait, Instant::now() + bound)? {
        Some(_) => Ok(()),
        None => Err(Basis::Lateness
            .breach(format!("the wait returns within {bound:?} of the job's exit"), "it goes on")),
    }
}
