//! The server keeps track of a job while it runs, and lets go of it afterwards.

use serde_json::Map;

use crate::checks::prelude::*;
use crate::checks::reaping::upkeep::Descriptors;
use crate::lab::never_ran;

pub const ROWS: &[Row] = &[READABLE, LISTED, NO_DESCRIPTOR_LEAK];

const READABLE: Row = Row {
    id: "job/readable",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::NamedJob],
    requirement: "Asking for a job does not break the call, and the handle that a reply gives is \
                  the job's own, and known to the tool that reads jobs.",
    why: "Otherwise the command runs on where nobody can see or stop it.",
    fix: "Put the job in your table before you reply, and reply with the unique id that it has there.",
    check: readable,
};

fn readable(lab: &mut Lab) -> Checked {
    let requests = lab.tool().fruitless_requests.clone();
    let answers = requests.iter().map(|request| answer_to_a_request(lab, request));
    let answers = answers.collect::<Checked<Vec<_>>>()?;
    if let Some((request, place)) = lab.tool().shared_handle.clone() {
        let mut start = || {
            let sent = lab.send(Call::new([Hold]).with_arguments(&request))?;
            Checked::Ok(json!(place.read(&sent.finish()?.parts)))
        };
        let (first, second) = (start()?, start()?);
        let expected = "two running jobs have different handles";
        require(first != second || first.is_null(), expected, format!("both have {first}"))?;
        return blocked(&[], "two running jobs once had the same handle, but not again");
    }
    let was_disowned = lab.adopt_disowned_handle();
    if lab.tool().handle.is_none() {
        return unmet(format!("the tool hands back no jobs: {}", answers.join("; ")));
    }
    // Some servers hold back the last few bytes, in case they begin an end mark.
    let padded = Stdout(format!("----{OUT}\n{}\n", "-".repeat(160)));
    let job = lab.start_job(Call::new([Hold, padded, Hold]))?;
    job.advance()?;
    if lab.tool().handle.iter().any(|handle| handle.output_at_end) {
        lab.note("its output can be read only when a job has ended");
        job.leader.go_on(0);
    }
    let deadline = Instant::now() + timing::promptly() + timing::overtime();
    let mut outcome = job.look()?;
    while !outcome.has(Stream::Stdout, OUT) && !outcome.parts.is_error && Instant::now() < deadline
    {
        pause(timing::short_pause());
        outcome = job.look()?;
    }
    require(outcome.has(Stream::Stdout, OUT), format!("a read gives stdout {OUT:?}"), outcome)
        .of_kind(Kind::WrongOutput)?;
    if was_disowned {
        return blocked(&[], "the server once called its own handle unknown, but not again");
    }
    job.let_end()
}

/// A restriction is the server's right. Its death is not, nor an error for a command that it has
/// started. Without this, broken jobs would pass for no jobs.
fn answer_to_a_request(lab: &mut Lab, request: &Map<String, Value>) -> Checked<String> {
    let shown = json!(request);
    let sent = lab.send(Call::new([Hold]).with_arguments(request))?;
    let answer = match sent.reply_until(sent.sent_at() + timing::promptly()) {
        None => "no early reply".to_owned(),
        Some(reply) => {
            let outcome = reply.outcome()?;
            if outcome.parts.is_error && !outcome.timed_out {
                if !lab.notifier().holds_within(timing::settle_time(), || sent.leader().is_some()) {
                    // Where another way brings a job, this was a refusal of the value.
                    let has_jobs = lab.tool().handle.is_some();
                    return if has_jobs {
                        Ok(outcome.to_string())
                    } else {
                        Err(never_ran(&outcome))
                    };
                }
                return Err(breach(
                    format!("a handle to the command that {shown} started"),
                    outcome,
                ));
            }
            outcome.to_string()
        }
    };
    lab.end_all_probes();
    lab.dismiss_server();
    Ok(format!("{shown} brings {answer}"))
}

const LISTED: Row = Row {
    id: "job/listed",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Handle, Need::List],
    requirement: "The list of jobs names each one that is running.",
    why: "After its context is compacted, the list is how a model finds its dev server again.",
    fix: "List every job in your table, by the id that the other tools take.",
    check: listed,
};

fn listed(lab: &mut Lab) -> Checked {
    let jobs = [lab.start_job(Call::new([Hold]))?, lab.start_job(Call::new([Hold]))?];
    jobs.iter().try_for_each(|job| {
        let (list, entry) = job.entry_in_the_list()?;
        let is_listed = !entry.everything().trim().is_empty();
        require(is_listed, "the list names the running job", quote(&list.everything()))?;
        job.let_end()
    })
}

const NO_DESCRIPTOR_LEAK: Row = Row {
    id: "job/no-descriptor-leak",
    level: Should,
    tags: &[Lengthy, Since(2)],
    needs: &[Need::Handle, Need::JobStatus, Need::OwnServer],
    requirement: "A job with long output holds no descriptor once it has ended and been read.",
    why: "Finished jobs are kept for hours, and each open log counts against the server's limit.",
    fix: "Close a job's pipes and files when it ends, and keep only its text or its path.",
    check: no_descriptor_leak,
};

fn no_descriptor_leak(lab: &mut Lab) -> Checked {
    let server = lab.find_server_process()?;
    let mut run_jobs = |count| {
        (0..count).try_for_each(|_| {
            let flood = Flood(Stream::Stdout, Pattern::ascii(320 << 10));
            lab.start_job(Call::new([Hold, flood]))?.let_end()?;
            lab.end_all_probes();
            Checked::Ok(())
        })
    };
    run_jobs(1)?;
    let before = Descriptors::of(&server)?;
    run_jobs(Descriptors::SLACK + 2)?;
    before.stay_flat("finished jobs")
}
