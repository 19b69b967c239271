//! Reads from a job what its result is to say.

use std::time::Duration;

use super::fit::fit;
use super::{Dialect, Request};
use crate::job::{Cause, Ending, Entry, Job, Past, Standing, Stream};
use crate::process::Exit;

pub(super) const STREAM_NAMES: [&str; 2] = ["stdout", "stderr"];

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
    pub(super) service: Option<&'a Standing>,
    /// An `until` that is not in the new output.
    pub until: Option<(&'a str, Past)>,
}

impl<'a> Outcome<'a> {
    /// Reads a command that ended within its call.
    pub async fn of_call(job: &Job, request: &Request) -> Self {
        let read = Self::read(job, request.dialect, request.cap).await;
        Self { may_be_job: request.wait.is_some(), ..read }
    }

    /// Reads what is new of a job.
    pub async fn of_job(entry: &'a Entry) -> Self {
        let read = Self::read(&entry.job, Dialect::RunCommand, entry.cap).await;
        Self { id: Some(&entry.id), service: entry.service.as_ref(), ..read }
    }

    async fn read(job: &Job, dialect: Dialect, cap: usize) -> Self {
        let is_saved = job.is_saved();
        Self {
            dialect,
            ending: job.ending(),
            duration: job.duration(),
            timeout: job.timeout,
            streams: job.read(|captures| fit(captures, dialect, cap, is_saved)).await,
            may_be_job: true,
            id: None,
            service: None,
            until: None,
        }
    }

    /// In a way that a withheld variable may explain. A service lacks none.
    pub fn has_failed(&self) -> bool {
        let is_failure = |it: &Ending| it.cause != Cause::Stop && exit_code(Some(it)) != 0;
        self.service.is_none() && self.ending.as_ref().is_some_and(is_failure)
    }
}

/// A command that we ended has none, even if it caught the signal and exited.
pub(super) fn exit_code(ending: Option<&Ending>) -> i64 {
    match ending {
        Some(Ending { cause: Cause::OwnExit, exit: Some(Exit::Code(code)), .. }) => *code,
        _ => -1,
    }
}
