//! The words of a result. They tell the model what happened, and what to do about it.

use std::fmt::Write;
use std::time::Duration;

use anstream::adapter::strip_str;

use super::Dialect;
use super::result::{Outcome, STREAM_NAMES, signal_name};
use crate::config::Connect;
use crate::job::{Cause, Ending, Job, Saved};
use crate::process::Exit;

/// The status, the files and the notes come first, where no host cuts them.
pub fn whole(outcome: &Outcome, notes: &[String], is_tidy: bool) -> String {
    let mut text = match (outcome.ending, outcome.id) {
        (None, Some(id)) => format!("running as job {id} for {}s", outcome.duration.as_secs()),
        (ending, _) => status(ending.unwrap_or_default(), outcome.timeout),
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
        let _ = if stream.truncated {
            write!(text, "\n{name} (truncated from {} bytes):\n", stream.new)
        } else {
            write!(text, "\n{name}:\n")
        };
        if is_tidy {
            push_tidily(&mut text, &stream.text);
        } else {
            text += &stream.text;
        }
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
                "the file is incomplete: only the first {} MiB of {name} are in {}",
                bytes >> 20,
                path.display()
            )),
            Some(Saved::Lost(reason)) => notes.push(format!("{name} is not saved: {reason}")),
            Some(Saved::Whole(_)) | None => {}
        }
    }
    if let Some(text) = outcome.missing {
        notes.push(format!("it has not written {text:?}"));
    }
    let Some(ending) = outcome.ending else {
        notes.push(format!(
            "read, wait for or stop it with the job tool; its timeout will kill it in {}s",
            outcome.timeout.saturating_sub(outcome.duration).as_secs_f64().round()
        ));
        return notes;
    };
    let cure = if outcome.may_be_job {
        "to keep one, run it without & in a call of its own, with wait or until"
    } else {
        "use setsid to keep one"
    };
    match (ending.background_killed, ending.cause) {
        (0, _) => {}
        (count, Cause::OwnExit) => {
            notes.push(format!("background processes killed: {count} ({cure})"));
        }
        // These were most likely at work in the foreground, and need no cure.
        (count, _) => notes.push(format!("other processes killed: {count}")),
    }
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

/// A job's line in the list.
pub fn listed(id: &str, command: &str, job: &Job) -> String {
    let state = job.ending().map_or("running".into(), |ending| status(ending, job.timeout));
    format!("{id} ({state}, {}s): {}", job.duration().as_secs(), command.replace('\n', "\\n"))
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

/// Drops terminal escapes, and all but the last version of a line that `\r` redraws. It goes line
/// by line, so that an escape which never ends cannot swallow the rest.
fn push_tidily(text: &mut String, output: &str) {
    for line in output.split_inclusive('\n') {
        let versions = line.trim_end_matches('\n').rsplit('\r');
        let mut versions = versions.map(|version| strip_str(version).to_string());
        text.extend(versions.find(|version| !version.is_empty()));
        if line.ends_with('\n') {
            text.push('\n');
        }
    }
}
