//! Sends one command, once, and waits for what becomes of it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, ErrorData, ServerResult,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{RoleClient, ServiceError};
use shellproof_common::exec;
use tokio::sync::{SemaphorePermit, watch};
use tokio::time::{Instant, sleep};

use super::link::{Link, Progress};
use super::{Machine, shutting_down};
use crate::failure::{Failure, Kind};
use crate::tools::Exec;

/// Added to a call's timeout, so that the server's own structured timeout arrives first.
const MARGIN: Duration = Duration::from_secs(5);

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
    pub async fn send(
        self,
        exec: Exec,
        progress: watch::Sender<Progress>,
        abandoned: impl Future<Output = ()>,
    ) -> Reply {
        let mut abandoned = pin!(abandoned);
        let call = CallToolRequestParams::new("exec").with_arguments(exec.arguments);
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(call));
        let queued =
            self.link.peer.send_cancellable_request(request, PeerRequestOptions::default());
        let queued = tokio::select! {
            biased;
            () = &mut abandoned => return Reply::Failure(cancelled()),
            () = self.link.closed.cancelled() => None,
            queued = queued => queued.ok(),
        };
        let Some(mut handle) = queued else { return Reply::Failure(self.not_sent()) };

        let token = handle.progress_token.clone();
        let updates = progress.subscribe();
        self.link.listeners.lock().insert(token.clone(), progress);
        let reply = tokio::select! {
            biased;
            answer = &mut handle.rx => self.read(answer.unwrap_or(Err(ServiceError::TransportClosed))),
            () = self.link.closed.cancelled() => Reply::Failure(self.lost()),
            () = abandoned => {
                cancel(handle);
                Reply::Failure(cancelled())
            }
            waited = self.overdue(exec.timeout, updates) => {
                cancel(handle);
                tokio::spawn(self.link.clone().close_if_silent());
                let machine = self.machine;
                let seconds = waited.as_secs();
                let reason = format!("{machine} gave no answer in time ({seconds} s)");
                Reply::Failure(Kind::NoAnswer.because(reason))
            }
        };
        self.link.listeners.lock().remove(&token);
        reply
    }

    /// Ends when the answer is late, with the time waited.
    ///
    /// Without a timeout in the call, the server applies its own default, which we may have been
    /// told wrongly or not at all. So we then wait on for as long as it reports progress.
    async fn overdue(
        &self,
        timeout: Option<Duration>,
        mut updates: watch::Receiver<Progress>,
    ) -> Duration {
        let started = Instant::now();
        let expected = timeout.unwrap_or(self.machine.server.default_timeout_seconds.0);
        sleep(expected).await;
        match timeout {
            Some(_) => sleep(MARGIN).await,
            None => while let Ok(Ok(())) = tokio::time::timeout(MARGIN, updates.changed()).await {},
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

/// In a task of its own, since a server that has stopped reading would block it.
fn cancel(handle: RequestHandle<RoleClient>) {
    tokio::spawn(handle.cancel(None));
}

fn cancelled() -> Failure {
    Kind::Cancelled.because("the caller gave up")
}
