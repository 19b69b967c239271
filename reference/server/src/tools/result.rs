//! Builds a result's two halves. Each is complete, since a host may show the model only one.

use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

use super::fit::fit;
use super::{Dialect, Request, text};
use crate::config::Connect;
use crate::job::{Cause, Ending, Entry, Job, Saved, Stream};
use crate::process::Exit;

/// TypeScript clients drop the connection at a longer message.
pub const MAX_REPLY_BYTES: usize = 10 << 20;
pub(super) const STREAM_NAMES: [&str; 2] = ["stdout", "stderr"];
/// So that the list of the most jobs fits in a reply.
const MAX_LISTED_CHARACTERS: usize = 1000;

/// What a result says of a command.
pub struct Outcome<'a> {
    pub(super) dialect: Dialect,
    /// `None` while it runs.
    pub(super) ending: Option<Ending>,
    pub(super) duration: Duration,
    pub(super) timeout: Duration,
    pub(super) streams: [Stream; 2],
    /// Whether the call could have left the command running.
    pub(super) may_be_job: bool,
    pub(super) id: Option<&'a str>,
    /// An `until` that was waited for in vain.
    pub missing: Option<&'a str>,
}

impl<'a> Outcome<'a> {
    /// Reads a command that ended within its call.
    pub fn of_call(job: &Job, request: &Request) -> Self {
        Self { may_be_job: request.wait.is_some(), ..Self::read(job, request.dialect, request.cap) }
    }

    /// Reads what is new of a job.
    pub fn of_job(entry: &'a Entry) -> Self {
        Self { id: Some(&entry.id), ..Self::read(&entry.job, Dialect::RunCommand, entry.cap) }
    }

    fn read(job: &Job, dialect: Dialect, cap: usize) -> Self {
        Self {
            dialect,
            ending: job.ending(),
            duration: job.duration(),
            timeout: job.timeout,
            streams: job.read(|captures| fit(captures, dialect, cap, job.is_saved)),
            may_be_job: true,
            id: None,
            missing: None,
        }
    }

    pub fn into_result(self, config: &Connect) -> CallToolResult {
        let notes = text::notes(&self, config);
        let text = text::whole(&self, &notes, config.tidy_text());
        let has_note = !notes.is_empty() && (self.may_be_job || config.save_output());
        let mut fields = self.into_fields();
        if has_note {
            fields["note"] = notes.join("\n").into();
        }
        success(text, fields)
    }

    fn into_fields(self) -> Value {
        let ending = self.ending.unwrap_or_default();
        let mut fields = json!({
            "exit_code": exit_code(self.ending),
            "duration_ms": self.duration.as_millis() as u64,
            "timed_out": ending.cause == Cause::Timeout,
            "background_killed": ending.background_killed,
        });
        if let Some(Exit::Signal(number)) = ending.exit {
            fields["signal"] = signal_name(number).into();
        }
        if self.may_be_job {
            fields["running"] = self.ending.is_none().into();
            fields["stopped"] = (ending.cause == Cause::Stop).into();
        }
        if let Some(id) = self.id {
            fields["job"] = id.into();
        }
        let [stdout, stderr] = &self.streams;
        fields["stdout_bytes"] = stdout.total.into();
        fields["stderr_bytes"] = stderr.total.into();
        match self.dialect {
            Dialect::Exec => {
                fields["stdout_truncated"] = stdout.truncated.into();
                fields["stderr_truncated"] = stderr.truncated.into();
            }
            Dialect::RunCommand => {
                fields["truncated"] = (stdout.truncated || stderr.truncated).into();
            }
        }
        for (name, stream) in STREAM_NAMES.into_iter().zip(self.streams) {
            if let Some(Saved::Whole(path) | Saved::Head(path, _)) = stream.saved {
                fields[format!("{name}_file")] = path.to_string_lossy().into();
            }
            fields[name] = stream.text.into();
        }
        fields
    }
}

pub fn refused(reason: &anyhow::Error) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(format!("{reason:#}"))])
}

pub fn failed_start(request: &Request, error: &std::io::Error) -> CallToolResult {
    let program = &request.argv[0];
    let mut message = format!("cannot start {program:.1024}: {error}");
    if error.kind() == std::io::ErrorKind::NotFound && program.contains(' ') {
        message += "; name the program alone, and put its arguments in args";
    }
    let nothing = Outcome {
        dialect: request.dialect,
        ending: Some(Ending::default()),
        duration: Duration::ZERO,
        timeout: request.timeout,
        streams: Default::default(),
        may_be_job: request.wait.is_some(),
        id: None,
        missing: None,
    };
    let mut result = CallToolResult::error(vec![ContentBlock::text(&message)]);
    result.structured_content.insert(nothing.into_fields())["error"] = message.into();
    result
}

pub fn list(entries: &[Arc<Entry>]) -> CallToolResult {
    let mut lines = Vec::new();
    let mut jobs = Vec::new();
    for Entry { id, command, job, .. } in entries.iter().map(Arc::as_ref) {
        let command = format!("{command:.MAX_LISTED_CHARACTERS$}");
        lines.push(text::listed(id, &command, job));
        jobs.push(json!({
            "id": id,
            "command": command,
            "running": job.ending().is_none(),
            "exit_code": exit_code(job.ending()),
            "duration_ms": job.duration().as_millis() as u64,
        }));
    }
    let text = if lines.is_empty() { "no jobs".into() } else { lines.join("\n") };
    success(text, json!({"jobs": jobs}))
}

fn success(text: String, fields: Value) -> CallToolResult {
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.structured_content = Some(fields);
    result
}

/// A command that we ended has none, even if it caught the signal and exited.
fn exit_code(ending: Option<Ending>) -> i32 {
    match ending {
        Some(Ending { cause: Cause::OwnExit, exit: Some(Exit::Code(code)), .. }) => code,
        _ => -1,
    }
}

pub(super) fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("SIG{number}"), |signal| signal.to_string())
}
