//! Takes a call from its request to its result: start a command, wait, and reply.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use rmcp::model::{CallToolResult, Tool};
use shellproof_common::exec::MAX_CALLS_IN_FLIGHT;
use shellproof_config::{Config, set_variable};
use shellproof_transport::Replies;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::Caller;
use crate::before::Services;
use crate::job::{Command, Input, Job, Keep, Notices, Past, Root, Store, Table, Wait};
use crate::process::{Engine, Environment, Grace};
use crate::settings::Settings;
use crate::tools::outcome::Outcome;
use crate::tools::result;
use crate::tools::{Request, Withheld, describe};

/// With no more output than this, even the replies to all calls in flight are small.
const SMALL_OUTPUT: u64 = 4096;
/// A job keeps at least this much, so that a later `until` can look beyond a small cap.
const KEPT_FOR_JOBS: usize = 256 << 10;

pub struct Shell {
    pub(super) config: Config,
    pub(super) tools: Vec<Tool>,
    root: Arc<Root>,
    env: Environment,
    pub(super) withheld: Withheld,
    notices: Notices,
    engine: Arc<Engine>,
    store: Option<Arc<Store>>,
    pub(super) jobs: Table,
    pub(super) services: Services,
    /// One for each command that runs, in a call or as a job.
    places: Arc<Semaphore>,
    /// One for each `job` call that waits. A server full of jobs must still let them be stopped.
    pub(super) seats: Semaphore,
    replies: Replies,
    shutdown: CancellationToken,
}

impl Shell {
    pub fn start(
        Settings { config, root, limits, .. }: Settings,
        store: Option<Arc<Store>>,
        notices: Notices,
        engine: Arc<Engine>,
        replies: Replies,
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            services: Services::start(
                &config,
                engine.clone(),
                root.clone(),
                notices.clone(),
                shutdown.clone(),
            ),
            tools: config
                .tools()
                .iter()
                .map(|tool| describe(*tool, &config, root.path(), limits.as_deref()))
                .collect(),
            env: config.connect.environment(),
            withheld: Withheld::new(config.connect.withheld()),
            jobs: Table::new(notices.clone()),
            places: Arc::new(Semaphore::new(MAX_CALLS_IN_FLIGHT)),
            seats: Semaphore::new(MAX_CALLS_IN_FLIGHT),
            config,
            root,
            notices,
            engine,
            store,
            replies,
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
        let is_open = self.while_wanted(caller, self.services.gate.cancelled()).await.is_some();
        ensure!(is_open, "the server is shutting down; the command was not started");
        let job = match self.launch(&mut request)? {
            Ok(job) => job,
            Err(error) => {
                return Ok(result::failed_start(&request, &error, self.news(Some(&request), true)));
            }
        };
        let ends_with_its_call = job.stop_on_drop();

        let waited = self.wait(&job, request.wait.as_ref(), caller).await;
        let Some(until) = waited else {
            job.stop().await;
            bail!("the server is shutting down; the command was stopped");
        };
        let entry;
        let mut outcome = if job.ending().is_some() {
            Outcome::of_call(&job, &request).await
        } else {
            ends_with_its_call.disarm();
            let command = request.argv.last().cloned().unwrap_or_default();
            entry = self.jobs.add(job, command, request.cap, place);
            Outcome::of_job(&entry).await
        };
        outcome.until = until;
        let news = self.news(Some(&request), outcome.has_failed());
        Ok(outcome.into_result(&self.config.connect, news))
    }

    /// The outer error is a refusal, and the inner one a failed start.
    fn launch(&self, request: &mut Request) -> anyhow::Result<std::io::Result<Arc<Job>>> {
        let directory = self.root.enter(request.directory.as_deref());
        let directory = directory.context(request.dialect.directory_field())?;
        let mut env = Cow::Borrowed(&self.env);
        for (name, value) in &request.env {
            set_variable(env.to_mut(), name, value);
        }
        let may_be_job = request.wait.is_some();
        let bytes = request.cap.max(if may_be_job { KEPT_FOR_JOBS } else { 0 });
        let command = Command {
            argv: &request.argv,
            env: &env,
            directory: &directory,
            timeout: request.timeout,
            grace: Grace::for_command(self.config.connect.stop_grace()),
            input: Input::new(std::mem::take(&mut request.stdin), request.keep_stdin),
            output: Keep { bytes, may_be_job, store: self.store.clone(), is_logged: false }.begin(),
        };
        Ok(Job::start(&self.engine, command, &self.shutdown))
    }

    /// What a result tells besides the fate of its own command.
    pub(super) fn news(&self, request: Option<&Request>, has_failed: bool) -> Vec<String> {
        let mut news = self.notices.take();
        news.extend(self.root.displacement());
        news.extend(self.withheld.note_for(request, has_failed));
        news
    }

    /// Waits for the job, and then for room to reply. `None` if no reply is wanted any more;
    /// otherwise what `Job::wait` says of the `until`.
    pub(super) async fn wait<'a>(
        &self,
        job: &Job,
        wait: Option<&'a Wait>,
        caller: &Caller,
    ) -> Option<Option<(&'a str, Past)>> {
        let waiting = async {
            let until = job.wait(wait).await;
            if job.unread_bytes() > SMALL_OUTPUT {
                self.replies.turn_to_reply().await;
            }
            until
        };
        let until = self.while_wanted(caller, waiting).await?;
        // A job's id and its output are given only once, so that reply must not be dropped.
        (wait.is_none() || self.replies.promise(&caller.id)).then_some(until)
    }

    /// `None` once the call is cancelled or the server shuts down.
    pub(super) async fn while_wanted<F: Future>(
        &self,
        caller: &Caller,
        work: F,
    ) -> Option<F::Output> {
        tokio::select! {
            biased;
            () = caller.ct.cancelled() => None,
            () = self.shutdown.cancelled() => None,
            output = work => Some(output),
        }
    }
}
