//! The words of a result. They tell the model what happened, and what to do about it.

use std::fmt::Write;
use std::time::Duration;

use shellproof_config::Connect;

use super::Dialect;
use super::outcome::{Outcome, STREAM_NAMES};
use super::tidy::tidy;
use crate::job::{Cause, Ending, Job, Past, Saved, Standing};
use crate::process::os::{CAN_DETACH, signal_name};
use crate::process::{Exit, Sweep};

const MAX_LISTED_ITEMS: usize = 100;

/// The status, the files and the notes come first, where no host cuts them.
pub fn whole(outcome: &Outcome, notes: &[String], is_tidy: bool) -> String {
    let mut text = match (&outcome.ending, outcome.id, outcome.service) {
        (_, Some(id), Some(service)) => format!("service {id}: {}", standing(service)),
        (None, Some(id), None) => {
            format!("running as job {id} for {}s", outcome.duration.as_secs())
        }
        (ending, ..) => status(ending.clone().unwrap_or_default(), outcome.timeout),
    };
    let streams = || STREAM_NAMES.iter().zip(&outcome.streams);
    for (name, stream) in streams() {
        if let Some(Saved::Whole(path)) = &stream.saved {
            let _ = write!(text, "\nall of {name} is in {}", path.display());
        }
    }
    for note in notes {
        let _ = write!(text, "\n{note}");
    }
    for (name, stream) in streams().filter(|(_, stream)| stream.new > 0) {
        let shown = if is_tidy { tidy(&stream.text) } else { stream.text.as_str().into() };
        let _ = write!(text, "\n{name}");
        if stream.truncated {
            let _ = write!(text, " (truncated from {} bytes)", stream.new);
        }
        if let removed @ 1.. = stream.text.len() - shown.len() {
            let _ = write!(
                text,
                " ({removed} bytes omitted: terminal escapes, \\r and what it redraws)"
            );
        }
        text += ":\n";
        text += &shown;
    }
    if outcome.id.is_some() && streams().all(|(_, stream)| stream.new == 0) {
        let is_silent = streams().all(|(_, stream)| stream.total == 0);
        text += if is_silent { "\nno output" } else { "\nno new output" };
    }
    text
}

/// What the fields alone do not tell.
pub fn notes(outcome: &Outcome, config: &Connect) -> Vec<String> {
    let mut notes = Vec::new();
    for (name, stream) in STREAM_NAMES.iter().zip(&outcome.streams) {
        match &stream.saved {
            Some(Saved::Head(path, bytes)) => notes.push(format!(
                "the file is incomplete: only the first {} of {name} are in {}",
                if bytes % (1 << 20) == 0 {
                    format!("{} MiB", bytes >> 20)
                } else {
                    format!("{bytes} bytes")
                },
                path.display()
            )),
            Some(Saved::Lost(reason)) => notes.push(format!("{name} is not saved: {reason}")),
            Some(Saved::Whole(_)) | None => {}
        }
        if let bytes @ 1.. = stream.replaced {
            notes.push(format!("bytes of {name} that are not UTF-8, and shown as U+FFFD: {bytes}"));
        }
    }
    let was_read_before = outcome.streams.iter().any(|stream| stream.new < stream.total);
    notes.extend(outcome.until.map(|(text, past)| match past {
        Past::Absent { unsearched: 0 } if was_read_before => {
            format!("it has not written {text:?} since the last reply")
        }
        Past::Absent { unsearched: 0 } => format!("it has not written {text:?}"),
        Past::Absent { unsearched } => {
            format!("{text:?} may be among {unsearched} bytes that were dropped unsearched")
        }
        Past::Unread | Past::CutFromReply => {
            format!("it wrote {text:?} in a part that an earlier reply cut; ask again for the next")
        }
    }));
    if outcome.service.is_some() {
        notes.extend(outcome.ending.iter().flat_map(|ending| sweep_notes(&ending.sweep)));
        return notes;
    }
    let Some(ending) = &outcome.ending else {
        notes.push(format!(
            "read, wait for or stop it with the job tool; its timeout will kill it in {}s",
            outcome.timeout.saturating_sub(outcome.duration).as_secs_f64().round()
        ));
        return notes;
    };
    let cure = if outcome.may_be_job {
        "to keep one, run it without & in a call of its own, with wait or until"
    } else if CAN_DETACH {
        "use setsid to keep one"
    } else {
        "none outlives its command"
    };
    match (ending.sweep.others_ended, ending.cause) {
        (0, _) => {}
        (count, Cause::OwnExit) => {
            notes.push(format!("background processes killed: {count} ({cure})"));
        }
        // These were most likely at work in the foreground, and need no cure.
        (count, _) => notes.push(format!("other processes killed: {count}")),
    }
    notes.extend(sweep_notes(&ending.sweep));
    if ending.cause == Cause::Timeout {
        let longest = match outcome.dialect {
            Dialect::Exec => config.max_timeout().as_secs().to_string(),
            Dialect::RunCommand => format!("{:?}", config.max_timeout()),
        };
        let field = outcome.dialect.timeout_field();
        notes.push(format!("the {field} argument sets that limit, and may be up to {longest}"));
    }
    notes
}

fn sweep_notes(sweep: &Sweep) -> Vec<String> {
    let mut notes = Vec::new();
    if sweep.has_cut_a_reader {
        notes.push(
            "output may be missing: a process that was reading it, as in > >(...), had not \
             finished and was killed (a plain pipe is waited for)"
                .into(),
        );
    }
    if sweep.needed_sigkill {
        notes.push(format!(
            "SIGKILL was needed: a process still ran {:?} after it was asked to end, so its \
             clean-up may be unfinished",
            sweep.grace
        ));
    }
    if !sweep.survivors.is_empty() {
        notes.push(format!(
            "still running, since it could not be killed: pid {}",
            some_of(&sweep.survivors)
        ));
    }
    if !sweep.detached.is_empty() {
        notes.push(format!(
            "detached meanwhile, and still running: pid {} (its further output is not collected)",
            some_of(&sweep.detached)
        ));
    }
    notes
}

/// A list that cannot crowd out the output.
pub fn some_of(items: &[impl ToString]) -> String {
    let listed: Vec<String> =
        items.iter().take(MAX_LISTED_ITEMS).map(ToString::to_string).collect();
    match items.len() - listed.len() {
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    }
}

/// A job's line in the list.
pub fn listed(id: &str, command: &str, job: &Job, service: Option<&Standing>) -> String {
    let state = match service {
        Some(service) => format!("service, {}", standing(service)),
        None => job.ending().map_or("running".into(), |ending| status(ending, job.timeout)),
    };
    let unread = match job.unread_bytes() {
        0 => String::new(),
        bytes => format!(", {bytes} bytes unread"),
    };
    format!(
        "{id} ({state}, {}s{unread}): {}",
        job.duration().as_secs(),
        command.replace('\n', "\\n")
    )
}

fn standing(Standing { state, starts, trouble }: &Standing) -> String {
    let trouble = trouble.as_ref().map_or(String::new(), |trouble| format!("; {trouble}"));
    format!("{state}, {starts} start{}{trouble}", if *starts == 1 { "" } else { "s" })
}

fn status(ending: Ending, timeout: Duration) -> String {
    match (ending.cause, ending.exit) {
        (Cause::Timeout, _) => format!("timed out after {timeout:?} and was killed"),
        (Cause::Stop, _) => "stopped".into(),
        (_, Some(Exit::Code(code))) => format!("exit code {code}"),
        (_, Some(Exit::Signal(number))) => format!("killed by signal {}", signal_name(number)),
        (_, None) => "no exit status".into(),
    }
}
