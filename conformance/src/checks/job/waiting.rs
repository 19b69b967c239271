//! A wait for a job ends when it should, and only watches.

use super::reading::reads_as_running;
use crate::checks::prelude::*;

pub const ROWS: &[Row] = &[WAIT_HARMLESS, WAIT_PROMPT, WAIT_FOR_TEXT];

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
        job.leader.alone().alive_after(timing::moment() * 2, event)?;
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
    if lab.wait_ended(wait, wait.sent + timing::moment())?.is_none() {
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
    if lab.wait_ended(wait, wait.sent + timing::moment())?.is_some() {
        return skip("a wait returns at once, although the job is running and silent");
    }
    job.leader.go_on(0);
    let bound = timing::promptly();
    match lab.wait_ended(wait, Instant::now() + bound)? {
        Some(_) => Ok(()),
        None => Err(Basis::Lateness
            .breach(format!("the wait returns within {bound:?} of the job's exit"), "it goes on")),
    }
}

const WAIT_FOR_TEXT: Row = Row {
    id: "job/wait-for-text",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Handle, Need::Wait],
    requirement: "A wait for a text returns promptly once the job has written it: in pieces, or \
                  just before the wait began, and after any amount of output.",
    why: "A dev server may print \"ready\" before the model gets round to waiting for it.",
    fix: "Search the unread output first, and keep the end of each chunk for the next search.",
    check: wait_for_text,
};

fn wait_for_text(lab: &mut Lab) -> Checked {
    const TEXT: &str = "zqREADYzq";
    let line = |text: &str| Stdout(format!("{text}\n"));
    let in_pieces = Pieces(Stream::Stderr, format!("{TEXT}\n"), vec![5], timing::moment());
    let long = Flood(Stream::Stdout, Pattern::ascii(3 << 19));
    // What the job writes before the wait, and during it.
    let cases = [
        (vec![], vec![in_pieces], "in two pieces"),
        (vec![line(TEXT)], vec![], "before the wait"),
        (vec![long, line(TEXT)], vec![], "after long output"),
    ];
    for (before, during, when) in cases {
        let is_to_come = !during.is_empty();
        let steps = [vec![Hold], before, vec![Hold], during, vec![Hold]].concat();
        let job = lab.start_job(Call::new(steps))?;
        job.look()?;
        job.advance()?;
        pause(timing::moment());
        let wait = job.begin_wait_for(TEXT, timing::patience())?;
        if is_to_come && lab.wait_ended(wait, wait.sent + timing::moment())?.is_some() {
            return Err(breach(
                "a wait for a text goes on until it is written",
                "it returned at once",
            ));
        }
        job.advance()?;
        if lab.wait_ended(wait, Instant::now() + timing::promptly())?.is_none() {
            let expected = format!("the wait returns for a text written {when}");
            return Err(Basis::Lateness.breach(expected, "it goes on"));
        }
        job.let_end()?;
    }
    Ok(())
}
