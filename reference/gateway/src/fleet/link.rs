//! An open MCP connection to a machine: whose turn it is to write, and whether it still lives.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, Implementation, PingRequest,
    ProgressNotificationParam, ProgressToken, ProtocolVersion,
};
use rmcp::service::{NotificationContext, RequestHandle, RunningService};
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use tokio::sync::{Mutex as AsyncMutex, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::wire::{Pulse, Turn};

/// Balancers and `kubectl exec` cut a connection that carries nothing, often after 60 s.
const IDLE: Duration = Duration::from_secs(30);
pub const PING_PATIENCE: Duration = Duration::from_secs(5);
/// For a link that has missed no deadline yet. Dropping it kills other callers' commands too.
pub const CANCEL_PATIENCE: Duration = Duration::from_secs(15);

/// The latest that a call has reported.
pub type Progress = Option<ProgressNotificationParam>;
pub type Client = RunningService<RoleClient, Listeners>;

pub struct Link {
    pub peer: Peer<RoleClient>,
    pub listeners: Listeners,
    pub closed: CancellationToken,
    pulse: Pulse,
    turn: Arc<AsyncMutex<()>>,
    /// How many tests of the link are under way.
    doubts: watch::Sender<usize>,
}

/// The calls in flight, by their progress tokens on this link.
#[derive(Clone, Default)]
pub struct Listeners(Arc<Mutex<HashMap<ProgressToken, watch::Sender<Progress>>>>);

impl Link {
    pub fn new(client: &Client, pulse: Pulse, closed: CancellationToken) -> Self {
        Self {
            peer: client.peer().clone(),
            listeners: client.service().clone(),
            closed,
            pulse,
            turn: Arc::default(),
            doubts: watch::Sender::default(),
        }
    }

    pub fn is_open(&self) -> bool {
        !self.closed.is_cancelled() && !self.peer.is_transport_closed()
    }

    /// Commands wait here, where they can still be taken back, while another is being written or
    /// the link may have hung.
    pub async fn turn(&self) -> Turn {
        let held = self.turn.clone().lock_owned().await;
        self.beyond_doubt().await;
        Turn { _held: Arc::new(held) }
    }

    pub async fn beyond_doubt(&self) {
        let _ = self.doubts.subscribe().wait_for(|doubts| *doubts == 0).await;
    }

    /// Cancels `call`, pings, and closes the link if it stays silent: one that died without EOF
    /// would swallow every later call. It goes on if nobody waits for it.
    ///
    /// A server reads in order, so `true` also says that it has read the cancellation.
    pub fn test(
        self: &Arc<Self>,
        call: Option<RequestHandle<RoleClient>>,
        patience: Duration,
    ) -> JoinHandle<bool> {
        self.doubts.send_modify(|doubts| *doubts += 1);
        let link = self.clone();
        tokio::spawn(async move {
            let answers = async {
                if let Some(call) = call {
                    let _ = call.cancel(None).await;
                }
                link.answers_ping().await
            };
            let is_alive = tokio::select! {
                biased;
                answers = answers => answers,
                () = link.pulse.missing_for(patience) => false,
            };
            if !is_alive {
                link.closed.cancel();
            }
            link.doubts.send_modify(|doubts| *doubts -= 1);
            is_alive
        })
    }

    /// Never ends.
    pub async fn keep_alive(self: &Arc<Self>) {
        loop {
            self.pulse.missing_for(IDLE).await;
            if self.listeners.lock().is_empty() {
                self.test(None, PING_PATIENCE);
            } else {
                // A stall may pass, and each call has a deadline of its own.
                let link = self.clone();
                tokio::spawn(timeout(IDLE, async move { link.answers_ping().await }));
            }
        }
    }

    async fn answers_ping(&self) -> bool {
        let ping = ClientRequest::PingRequest(PingRequest::default());
        matches!(self.peer.send_request(ping).await, Ok(_) | Err(ServiceError::McpError(_)))
    }
}

impl Listeners {
    pub fn lock(&self) -> MutexGuard<'_, HashMap<ProgressToken, watch::Sender<Progress>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientHandler for Listeners {
    fn get_info(&self) -> ClientConfig {
        let gateway = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), gateway)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _context: NotificationContext<RoleClient>,
    ) {
        if let Some(listener) = self.lock().get(&progress.progress_token) {
            listener.send_replace(Some(progress));
        }
    }
}
