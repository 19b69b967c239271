//! Sends one command, once, and waits for what becomes of it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, ErrorData,
    GetExtensions, JsonObject, ServerResult,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{RoleClient, ServiceError};
use shellproof_common::exec;
use tokio::sync::{SemaphorePermit, watch};
use tokio::time::{Instant, sleep, timeout};

use super::link::{CANCEL_PATIENCE, Link, PING_PATIENCE, Progress};
use super::{Machine, shutting_down};
use crate::failure::{Failure, Kind};
use crate::tools::Exec;

/// Added to a call's timeout, so that the server's own structured timeout arrives first.
const MARGIN: Duration = Duration::from_secs(5);
/// A server that takes longer to read a cancellation has hung, and may have started the command
/// after its caller gave up.
const CONFIRMATION: Duration = Duration::from_secs(2);

pub enum Reply {
    /// The server's, unchanged.
    Result(CallToolResult),
    /// The server's JSON-RPC error, unchanged.
    Error(ErrorData),
    Failure(Failure),
}

/// The right to send one command. Sending uses it up, so no command is ever sent twice.
pub struct Ticket<'a> {
    pub(super) machine: &'a Machine,
    pub(super) link: Arc<Link>,
    pub(super) _place: SemaphorePermit<'a>,
}

impl Ticket<'_> {
    /// `abandoned` ends, with the reason, when the result is no longer wanted.
    pub async fn send(
        self,
        exec: Exec,
        progress: watch::Sender<Progress>,
        abandoned: impl Future<Output = Failure>,
    ) -> Reply {
        let Self { machine, link, .. } = &self;
        let mut abandoned = pin!(abandoned);
        let mut overdue = pin!(self.overdue(exec.timeout, progress.subscribe()));
        let written = tokio::select! {
            biased;
            failure = &mut abandoned => Err(failure),
            () = link.closed.cancelled() => Err(self.not_sent()),
            _ = &mut overdue => {
                link.test(None, PING_PATIENCE);
                Err(Kind::Offline.because(format!("{machine} is offline: it takes no input")))
            }
            handle = self.write(exec.arguments) => handle,
        };
        let mut handle = match written {
            Ok(handle) => handle,
            Err(failure) => return Reply::Failure(failure),
        };

        let token = handle.progress_token.clone();
        link.listeners.lock().insert(token.clone(), progress);
        let reply = tokio::select! {
            biased;
            answer = &mut handle.rx => self.read(answer.unwrap_or(Err(ServiceError::TransportClosed))),
            () = link.closed.cancelled() => Reply::Failure(self.lost()),
            failure = abandoned => Reply::Failure(self.stop(handle, failure).await),
            waited = overdue => {
                link.test(Some(handle), PING_PATIENCE);
                let seconds = waited.as_secs();
                let reason = format!("{machine} gave no answer in time ({seconds} s)");
                Reply::Failure(Kind::NoAnswer.because(reason))
            }
        };
        link.listeners.lock().remove(&token);
        reply
    }

    /// Until this ends, nothing of the command has left. From then on, all of it may have.
    async fn write(&self, arguments: JsonObject) -> Result<RequestHandle<RoleClient>, Failure> {
        let call = CallToolRequestParams::new("exec").with_arguments(arguments);
        let mut request = ClientRequest::CallToolRequest(CallToolRequest::new(call));
        request.extensions_mut().insert(self.link.turn().await);
        let sent = self.link.peer.send_cancellable_request(request, PeerRequestOptions::default());
        sent.await.map_err(|_| self.not_sent())
    }

    async fn stop(&self, call: RequestHandle<RoleClient>, mut failure: Failure) -> Failure {
        let is_confirmed = self.link.test(Some(call), CANCEL_PATIENCE);
        if let Ok(Ok(true)) = timeout(CONFIRMATION, is_confirmed).await {
            failure.was_stopped = true;
            return failure;
        }
        let reason = format!("{} did not confirm a cancellation", self.machine);
        tracing::warn!("{reason}");
        Kind::FateUnknown.because(reason)
    }

    /// Ends when the answer is late, with the time waited.
    ///
    /// Without a timeout in the call, the server applies its own default, which we may have been
    /// told wrongly or not at all. So we then wait on for as long as it reports progress.
    async fn overdue(
        &self,
        limit: Option<Duration>,
        mut updates: watch::Receiver<Progress>,
    ) -> Duration {
        let started = Instant::now();
        let expected = limit.unwrap_or(self.machine.server.default_timeout_seconds.0);
        sleep(expected).await;
        match limit {
            Some(_) => sleep(MARGIN).await,
            None => while let Ok(Ok(())) = timeout(MARGIN, updates.changed()).await {},
        }
        started.elapsed()
    }

    fn read(&self, answer: Result<ServerResult, ServiceError>) -> Reply {
        let machine = self.machine;
        Reply::Failure(match answer {
            Ok(ServerResult::CallToolResult(result)) => match exec::as_disabled(&result) {
                Some(text) => Kind::ExecutionDisabled.because(format!("{machine}: {text}")),
                None => return Reply::Result(result),
            },
            Err(ServiceError::McpError(error)) => return Reply::Error(error),
            Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)) => {
                self.link.closed.cancel();
                self.lost()
            }
            _ => Kind::FateUnknown
                .because(format!("the answer of {machine} is too large, or not a tool result")),
        })
    }

    fn not_sent(&self) -> Failure {
        if self.machine.shutdown.is_cancelled() {
            return shutting_down();
        }
        Kind::Offline.because(format!("{} is offline: the link dropped", self.machine))
    }

    fn lost(&self) -> Failure {
        Kind::FateUnknown.because(if self.machine.shutdown.is_cancelled() {
            format!("the gateway shut down before {} answered", self.machine)
        } else {
            format!("the link to {} dropped before it answered", self.machine)
        })
    }
}
