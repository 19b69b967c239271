//! Builds a result's two halves. Each is complete, since a host may show the model only one.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};
use shellproof_config::Connect;

use super::outcome::{Outcome, STREAM_NAMES, exit_code};
use super::{Dialect, Request, text};
use crate::job::{Cause, Ending, Entry, Saved, Standing};
use crate::process::Exit;
use crate::process::os::signal_name;

/// So that the list of the most jobs fits in a reply.
const MAX_LISTED_CHARACTERS: usize = 1000;

impl Outcome<'_> {
    /// `news` is what the server has to tell besides.
    pub fn into_result(self, config: &Connect, news: Vec<String>) -> CallToolResult {
        let notes = [text::notes(&self, config), news].concat();
        let text = text::whole(&self, &notes, config.tidy_text());
        success(text, self.into_fields(), &notes)
    }

    fn into_fields(self) -> Value {
        let ending = self.ending.clone().unwrap_or_default();
        let mut fields = json!({
            "exit_code": exit_code(self.ending.as_ref()),
            "duration_ms": self.duration.as_millis() as u64,
            "timed_out": ending.cause == Cause::Timeout,
            "background_killed": ending.sweep.others_ended,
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
        add_standing(&mut fields, self.service);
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

pub fn failed_start(
    request: &Request,
    error: &std::io::Error,
    news: Vec<String>,
) -> CallToolResult {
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
        service: None,
        until: None,
    };
    let mut fields = nothing.into_fields();
    fields["error"] = message.clone().into();
    let mut result = success([&[message], &*news].concat().join("\n"), fields, &news);
    result.is_error = Some(true);
    result
}

pub fn list(entries: &[Arc<Entry>], news: Vec<String>) -> CallToolResult {
    let mut lines = Vec::new();
    let mut jobs = Vec::new();
    for Entry { id, command, job, service, .. } in entries.iter().map(Arc::as_ref) {
        let command = format!("{command:.MAX_LISTED_CHARACTERS$}");
        lines.push(text::listed(id, &command, job, service.as_ref()));
        let mut fields = json!({
            "id": id,
            "command": command,
            "running": job.ending().is_none(),
            "exit_code": exit_code(job.ending().as_ref()),
            "duration_ms": job.duration().as_millis() as u64,
        });
        add_standing(&mut fields, service.as_ref());
        jobs.push(fields);
    }
    lines.extend(jobs.is_empty().then(|| "no jobs".into()));
    success([&*lines, &*news].concat().join("\n"), json!({"jobs": jobs}), &news)
}

fn add_standing(fields: &mut Value, service: Option<&Standing>) {
    if let Some(Standing { state, starts, trouble }) = service {
        (fields["state"], fields["starts"]) = ((*state).into(), (*starts).into());
        trouble.iter().for_each(|trouble| fields["trouble"] = trouble.as_str().into());
    }
}

fn success(text: String, mut fields: Value, notes: &[String]) -> CallToolResult {
    if !notes.is_empty() {
        fields["note"] = notes.join("\n").into();
    }
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.structured_content = Some(fields);
    result
}
