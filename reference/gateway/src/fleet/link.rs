//! One MCP connection to a machine, from starting its command to reaping it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, Implementation, PingRequest,
    ProgressNotificationParam, ProgressToken, ProtocolVersion, Tool,
};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use super::Machine;
use super::child::Child;
use crate::failure::{Failure, Kind};

/// Far more than a handshake and a tool list take. A program that floods is not a server.
const MAX_HANDSHAKE_BYTES: usize = 256 << 10;
const MAX_TOOL_PAGES: usize = 16;
const PING_PATIENCE: Duration = Duration::from_secs(5);
/// How long replies that a dead child left in its pipe may take to be read.
const LAST_REPLIES: Duration = Duration::from_millis(500);

/// `None` while connecting.
pub type Attempt = Option<Result<Arc<Link>, Failure>>;
/// The latest that a call has reported.
pub type Progress = Option<ProgressNotificationParam>;

pub struct Link {
    pub peer: Peer<RoleClient>,
    pub listeners: Listeners,
    pub closed: CancellationToken,
}

/// The calls in flight, by their progress tokens on this link.
#[derive(Clone, Default)]
pub struct Listeners(Arc<Mutex<HashMap<ProgressToken, watch::Sender<Progress>>>>);

type Client = RunningService<RoleClient, Listeners>;

impl Link {
    pub fn is_open(&self) -> bool {
        !self.closed.is_cancelled() && !self.peer.is_transport_closed()
    }

    /// A link that died without EOF would swallow every later call. One that only lost an answer
    /// may be carrying other calls, and stays.
    pub async fn close_if_silent(self: Arc<Self>) {
        let ping = self.peer.send_request(ClientRequest::PingRequest(PingRequest::default()));
        if timeout(PING_PATIENCE, ping).await.is_err() {
            self.closed.cancel();
        }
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

/// Connects, reports how that went, and keeps the link until either end closes it.
pub async fn run(machine: Arc<Machine>, report: watch::Sender<Attempt>) {
    let fail = |kind: Kind, reason: String| {
        let state = if kind == Kind::Offline { "offline" } else { "not a compatible server" };
        let reason = format!("{machine} is {state}: {reason}");
        tracing::warn!("{reason}");
        report.send_replace(Some(Err(kind.because(reason))));
    };
    let (mut child, stdout, stdin) = match Child::spawn(&machine) {
        Ok(spawned) => spawned,
        Err(error) => {
            let program = machine.server.command.0[0].display();
            return fail(Kind::Offline, format!("cannot start {program}: {error}"));
        }
    };
    let closed = machine.shutdown.child_token();
    let patience = machine.server.connect_timeout_seconds.0;
    match closed.run_until_cancelled(connect(stdout, stdin, patience)).await {
        None => {}
        Some(Err((Kind::Offline, reason))) => {
            fail(Kind::Offline, reason + &child.last_words().await);
        }
        Some(Err((kind, reason))) => fail(kind, reason),
        Some(Ok(client)) => {
            tracing::info!("{machine} is connected");
            let peer = client.peer().clone();
            let listeners = client.service().clone();
            report.send_replace(Some(Ok(Arc::new(Link {
                peer,
                listeners,
                closed: closed.clone(),
            }))));
            // Dropping the client, here or above, closes the child's stdin.
            tokio::select! {
                _ = client.waiting() => {}
                () = closed.cancelled() => {}
                // A process that it left behind may hold the pipe open.
                () = async { child.exited().await; tokio::time::sleep(LAST_REPLIES).await } => {}
            }
            closed.cancel();
            if !machine.shutdown.is_cancelled() {
                let last_words = child.last_words().await;
                tracing::warn!("{machine} is disconnected{last_words}");
            }
        }
    }
    child.stop().await;
}

/// A command that says nothing is offline. One that says the wrong thing is incompatible.
async fn connect(
    stdout: ChildStdout,
    stdin: ChildStdin,
    patience: Duration,
) -> Result<Client, (Kind, String)> {
    let heard = Arc::new(AtomicUsize::new(0));
    let flooded = CancellationToken::new();
    let stdout = InspectReader::new(stdout, {
        let heard = heard.clone();
        let flooded = flooded.clone();
        move |bytes: &[u8]| {
            if heard.fetch_add(bytes.len(), Relaxed) > MAX_HANDSHAKE_BYTES {
                flooded.cancel();
            }
        }
    });
    let failed = |silence: String| match heard.load(Relaxed) {
        0 => (Kind::Offline, silence),
        _ => (Kind::Incompatible, "its output is not an MCP handshake".into()),
    };
    let ended = || failed("its command ended without an answer".into());
    let handshake = async {
        let client = Listeners::default().serve((stdout, stdin)).await.map_err(|_| ended())?;
        match client.list_all_tools_with_max_pages(MAX_TOOL_PAGES).await {
            Ok(tools) if tools.items.iter().any(is_our_exec) => Ok(client),
            Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)) => {
                Err((Kind::Offline, "the link dropped while connecting".into()))
            }
            _ => Err((Kind::Incompatible, "it has no `exec` tool like shellproof-server's".into())),
        }
    };
    match timeout(patience, flooded.run_until_cancelled(handshake)).await {
        Ok(Some(outcome)) => outcome,
        Ok(None) => Err(ended()),
        Err(_) => Err(failed(format!("it did not connect within {patience:?}"))),
    }
}

fn is_our_exec(tool: &Tool) -> bool {
    let takes = |field: &str| {
        tool.input_schema.get("properties").is_some_and(|fields| fields.get(field).is_some())
    };
    tool.name == "exec" && takes("cmd") && takes("args") && !takes("server_id")
}
