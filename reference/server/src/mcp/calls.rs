//! Takes a call from its request to its result: starting a command, or attending to a job.

use std::borrow::Cow;
use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use rmcp::model::{CallToolResult, Tool};
use shellproof_common::exec::MAX_CALLS_IN_FLIGHT;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::Caller;
use super::transport::Replies;
use crate::before;
use crate::config::Config;
use crate::job::{self, Command, Entry, Environment, Input, Job, Keep, Root, Store, Table, Wait};
use crate::process::Engine;
use crate::tools::result::{self, Outcome};
use crate::tools::{JobRequest, Request, describe};

/// With no more output than this, even the replies to all calls in flight are small.
const SMALL_OUTPUT: u64 = 4096;
/// A job keeps at least this much, so that a later `until` can look beyond a small cap.
const KEPT_FOR_JOBS: usize = 256 << 10;

pub struct Shell {
    pub(super) config: Config,
    pub(super) tools: Vec<Tool>,
    root: Arc<Root>,
    env: Environment,
    engine: Arc<Engine>,
    store: Option<Arc<Store>>,
    jobs: Table,
    /// One for each command that runs, in a call or as a job.
    places: Arc<Semaphore>,
    /// One for each `job` call that waits. A server full of jobs must still let them be stopped.
    seats: Semaphore,
    replies: Replies,
    /// Fires when the healthchecks are over.
    gate: CancellationToken,
    shutdown: CancellationToken,
}

impl Shell {
    pub fn start(
        config: Config,
        root: Arc<Root>,
        store: Option<Arc<Store>>,
        engine: Arc<Engine>,
        replies: Replies,
        shutdown: CancellationToken,
    ) -> Self {
        let gate = before::start(&config.before, &engine, &root, &shutdown);
        let tools =
            config.tools().iter().map(|tool| describe(*tool, &config, root.path())).collect();
        let env = config.connect.environment();
        let jobs = Table::new();
        let places = Arc::new(Semaphore::new(MAX_CALLS_IN_FLIGHT));
        let seats = Semaphore::new(MAX_CALLS_IN_FLIGHT);
        Self {
            config,
            tools,
            root,
            env,
            engine,
            store,
            jobs,
            places,
            seats,
            replies,
            gate,
            shutdown,
        }
    }

    pub(super) async fn run(
        &self,
        mut request: Request,
        caller: &Caller,
    ) -> anyhow::Result<CallToolResult> {
        let Ok(place) = self.places.clone().try_acquire_owned() else {
            bail!(
                "too many calls in flight (the limit is {MAX_CALLS_IN_FLIGHT}, jobs included); \
                 try again later"
            );
        };
        let is_open = self.while_wanted(caller, self.gate.cancelled()).await.is_some();
        ensure!(is_open, "the server is shutting down; the command was not started");
        let job = match self.launch(&mut request)? {
            Ok(job) => job,
            Err(error) => return Ok(result::failed_start(&request, &error)),
        };
        let ends_with_its_call = job.stop_on_drop();

        let waited = self.wait(&job, request.wait.as_ref(), caller).await;
        let Some(missing) = waited else {
            job.stop().await;
            bail!("the server is shutting down; the command was stopped");
        };
        let entry;
        let mut outcome = if job.ending().is_some() {
            Outcome::of_call(&job, &request)
        } else {
            ends_with_its_call.disarm();
            let command = request.argv.last().cloned().unwrap_or_default();
            entry = self.jobs.add(job, command, request.cap, place);
            Outcome::of_job(&entry)
        };
        outcome.missing = missing;
        Ok(outcome.into_result(&self.config.connect))
    }

    /// The outer error is a refusal, and the inner one a failed start.
    fn launch(&self, request: &mut Request) -> anyhow::Result<std::io::Result<Arc<Job>>> {
        let directory = self.root.enter(request.directory.as_deref());
        let directory = directory.context(request.dialect.directory_field())?;
        let mut env = Cow::Borrowed(&self.env);
        for (name, value) in &request.env {
            env.to_mut().insert(name.into(), value.into());
        }
        let least = if request.wait.is_some() { KEPT_FOR_JOBS } else { 0 };
        let command = Command {
            argv: &request.argv,
            env: &env,
            directory: directory.as_fd(),
            timeout: request.timeout,
            input: Input::new(std::mem::take(&mut request.stdin), request.keep_stdin),
            keep: Some(Keep { bytes: request.cap.max(least), store: self.store.clone() }),
        };
        Ok(Job::start(&self.engine, command, &self.shutdown))
    }

    pub(super) async fn attend(
        &self,
        request: JobRequest,
        caller: &Caller,
    ) -> anyhow::Result<CallToolResult> {
        ensure!(!caller.ct.is_cancelled(), "cancelled");
        let Some(id) = &request.id else { return Ok(result::list(&self.jobs.list())) };
        let Some(entry) = self.jobs.get(id) else {
            bail!(
                "id: unknown job {id:.80}; with no id, job lists those that run and the last {} \
                 that ended",
                job::MAX_FINISHED_JOBS
            );
        };
        let seat = (!request.wait.limit.is_zero()).then(|| self.seats.try_acquire()).transpose();
        let Ok(_seat) = seat else {
            bail!("too many calls wait for jobs (the limit is {MAX_CALLS_IN_FLIGHT})");
        };
        act_on(&entry, &request).await?;
        // Output is taken only after this, so a cancelled call loses none.
        let waited = self.wait(&entry.job, Some(&request.wait), caller).await;
        let missing = waited.context("the server is shutting down; the job was stopped")?;
        let mut outcome = Outcome::of_job(&entry);
        outcome.missing = missing;
        Ok(outcome.into_result(&self.config.connect))
    }

    /// Waits for the job, and then for room to reply. `None` if no reply is wanted any more;
    /// otherwise the `until` that did not come, if any.
    async fn wait<'a>(
        &self,
        job: &Job,
        wait: Option<&'a Wait>,
        caller: &Caller,
    ) -> Option<Option<&'a str>> {
        let waiting = async {
            let missing = job.wait(wait).await;
            if job.unread_bytes() > SMALL_OUTPUT {
                self.replies.turn_to_reply().await;
            }
            missing
        };
        let missing = self.while_wanted(caller, waiting).await?;
        // A job's id and its output are given only once, so that reply must not be dropped.
        (wait.is_none() || self.replies.promise(&caller.id)).then_some(missing)
    }

    /// `None` once the call is cancelled or the server shuts down.
    async fn while_wanted<F: Future>(&self, caller: &Caller, work: F) -> Option<F::Output> {
        tokio::select! {
            biased;
            () = caller.ct.cancelled() => None,
            () = self.shutdown.cancelled() => None,
            output = work => Some(output),
        }
    }
}

async fn act_on(Entry { job, .. }: &Entry, request: &JobRequest) -> anyhow::Result<()> {
    if !request.input.is_empty() {
        ensure!(job.ending().is_none(), "input: the job has ended; read it without input");
        let input = job.input.as_ref().context("input: the job was started without keep_stdin")?;
        input.write(&request.input).context("input")?;
    }
    if let Some(input) = job.input.as_ref().filter(|_| request.eof) {
        input.close();
    }
    if request.stop {
        job.stop().await;
    }
    Ok(())
}
