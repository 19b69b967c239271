//! The MCP handler: lists the tools, and takes a call from its arguments to its result.

pub mod transport;

use std::borrow::Cow;
use std::os::fd::AsFd;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::FutureExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ErrorData, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{RoleServer, ServerHandler};
use shellproof_common::exec::{MAX_CALLS_IN_FLIGHT, refusal_as_disabled};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::transport::Backlog;
use crate::before;
use crate::config::{Config, Dialect};
use crate::job::{Command, Destination, Environment, Job, Root};
use crate::process::Engine;
use crate::tools::{self, Request, result};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// With no more output than this, even the replies to all calls in flight are small.
const SMALL_OUTPUT: u64 = 4096;

pub struct Shell {
    config: Config,
    /// `inherit_env`, then the config's `env`.
    env: Environment,
    root: Arc<Root>,
    engine: Arc<Engine>,
    places: Semaphore,
    backlog: Backlog,
    /// Fires when the healthchecks are over.
    gate: CancellationToken,
    shutdown: CancellationToken,
}

impl Shell {
    pub fn start(
        config: Config,
        root: Root,
        engine: Arc<Engine>,
        backlog: Backlog,
        shutdown: CancellationToken,
    ) -> Self {
        let root = Arc::new(root);
        let gate = before::start(&config.before, &engine, &root, &shutdown);
        let env = config.connect.environment();
        let places = Semaphore::new(MAX_CALLS_IN_FLIGHT);
        Self { config, env, root, engine, places, backlog, gate, shutdown }
    }

    /// An `Err` is a refusal: nothing ran, or nobody waits for the result.
    async fn run(
        &self,
        request: anyhow::Result<Request>,
        cancelled: &CancellationToken,
    ) -> anyhow::Result<CallToolResult> {
        if self.config.disable_command_execute {
            return Ok(refusal_as_disabled());
        }
        let mut request = request?;
        let Ok(_place) = self.places.try_acquire() else {
            bail!("too many calls in flight (the limit is {MAX_CALLS_IN_FLIGHT}); try again later");
        };
        let stopped = || async {
            tokio::select! {
                () = cancelled.cancelled() => {}
                () = self.shutdown.cancelled() => {}
            }
        };
        tokio::select! {
            biased;
            () = stopped() => bail!("the server is shutting down; the command was not started"),
            () = self.gate.cancelled() => {}
        }

        let directory = self.root.enter(request.directory.as_deref());
        let directory = directory.context(tools::directory_field(request.dialect))?;
        let mut env = Cow::Borrowed(&self.env);
        for (name, value) in &request.env {
            env.to_mut().insert(name.into(), value.into());
        }
        let command = Command {
            argv: &request.argv,
            env: &env,
            directory: directory.as_fd(),
            stdin: std::mem::take(&mut request.stdin).into(),
            output: Destination::Capture(request.cap),
        };
        let finished = match Job::start(&self.engine, command) {
            Ok(job) => job.wait(request.timeout, stopped()).await,
            Err(error) => return Ok(result::failed_start(&request, &error)),
        };

        if finished.stdout.total() + finished.stderr.total() > SMALL_OUTPUT {
            tokio::select! {
                () = self.backlog.turn_to_reply() => {}
                () = stopped() => {}
            }
        }
        if self.shutdown.is_cancelled() || cancelled.is_cancelled() {
            bail!("the server is shutting down; the command was stopped");
        }
        Ok(result::finished(&request, &finished))
    }
}

impl ServerHandler for Shell {
    fn get_info(&self) -> ServerConfig {
        let Config { name, title, version, .. } = &self.config;
        let mut server = Implementation::new(
            name.as_deref().unwrap_or(env!("CARGO_PKG_NAME")),
            version.as_deref().unwrap_or(env!("CARGO_PKG_VERSION")),
        );
        server.title.clone_from(title);
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(server)
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let describe =
            |dialect: &Dialect| tools::describe(*dialect, &self.config.connect, self.root.path());
        Ok(ListToolsResult::with_all_items(self.config.tools.iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let dialect = tools::named(&call.name).filter(|tool| self.config.tools.contains(tool));
        let Some(dialect) = dialect else {
            return Err(ErrorData::invalid_params(format!("unknown tool {:.80}", call.name), None));
        };
        let request =
            Request::parse(dialect, call.arguments.unwrap_or_default(), &self.config.connect);
        // rmcp sends no reply for a handler that panics.
        let run = AssertUnwindSafe(self.run(request, &context.ct)).catch_unwind();
        let outcome = with_progress(run, &context).await;
        let outcome = outcome.map_err(|_| ErrorData::internal_error("the call panicked", None))?;
        Ok(outcome.unwrap_or_else(|refusal| result::refused(&refusal)).into())
    }
}

/// Keeps a host waiting through a long call. Each notification is written before `call` may
/// finish, so none can follow the result.
async fn with_progress<F: Future>(call: F, context: &RequestContext<RoleServer>) -> F::Output {
    let mut call = std::pin::pin!(call);
    let Some(token) = context.meta.get_progress_token() else {
        return call.await;
    };
    let mut seconds = 0;
    loop {
        if let Ok(outcome) = tokio::time::timeout(PROGRESS_INTERVAL, &mut call).await {
            return outcome;
        }
        seconds += 1;
        let progress = ProgressNotificationParam::new(token.clone(), f64::from(seconds));
        let progress = progress.with_message(format!("running for {seconds} s"));
        let _ = context.peer.notify_progress(progress).await;
    }
}
