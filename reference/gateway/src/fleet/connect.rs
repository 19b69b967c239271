//! A link's life, from starting its command to reaping it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rmcp::model::Tool;
use rmcp::{ServiceError, ServiceExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::io::{InspectReader, InspectWriter};
use tokio_util::sync::CancellationToken;

use super::Machine;
use super::child::Child;
use super::link::{Client, Link, Listeners};
use super::wire::{Pulse, Wire};
use crate::failure::{Failure, Kind};

/// Far more than a handshake and a tool list take. A program that floods is not a server.
const MAX_HANDSHAKE_BYTES: usize = 256 << 10;
const MAX_TOOL_PAGES: usize = 16;
/// How long the replies that are on their way may take, once the child or the gateway ends.
const LAST_REPLIES: Duration = Duration::from_millis(250);
/// A pipe takes many smaller writes although nobody reads it.
const TELLING_WRITE_BYTES: usize = 4096;

/// `None` while connecting.
pub type Attempt = Option<Result<Arc<Link>, Failure>>;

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
    let patience = machine.server.connect_timeout_seconds.0;
    match machine.shutdown.run_until_cancelled(connect(stdout, stdin, patience)).await {
        None => {}
        Some(Err((Kind::Offline, reason))) => {
            fail(Kind::Offline, reason + &child.last_words().await);
        }
        Some(Err((kind, reason))) => fail(kind, reason),
        Some(Ok((client, link))) => {
            tracing::info!("{machine} is connected");
            report.send_replace(Some(Ok(link.clone())));
            // Dropping the client, here or above, closes the child's stdin.
            tokio::select! {
                _ = client.waiting() => {}
                () = link.closed.cancelled() => {}
                () = link.keep_alive() => {}
                // A process that it left behind may hold the pipe open.
                () = async { child.exited().await; sleep(LAST_REPLIES).await } => {}
                _ = async {
                    machine.shutdown.cancelled().await;
                    timeout(LAST_REPLIES, link.beyond_doubt()).await
                } => {}
            }
            link.closed.cancel();
            if !machine.shutdown.is_cancelled() {
                let last_words = child.last_words().await;
                tracing::warn!("{machine} is disconnected{last_words}");
            }
        }
    }
    child.stop().await;
}

/// A command that says nothing is offline. One that says the wrong thing is incompatible.
pub async fn connect(
    stdout: impl AsyncRead + Send + Unpin + 'static,
    stdin: impl AsyncWrite + Send + Unpin + 'static,
    patience: Duration,
) -> Result<(Client, Arc<Link>), (Kind, String)> {
    let heard = Arc::new(AtomicUsize::new(0));
    let flooded = CancellationToken::new();
    let pulse = Pulse::new();
    let stdout = InspectReader::new(stdout, {
        let heard = heard.clone();
        let flooded = flooded.clone();
        let pulse = pulse.clone();
        move |bytes: &[u8]| {
            pulse.beat();
            if heard.fetch_add(bytes.len(), Relaxed) > MAX_HANDSHAKE_BYTES {
                flooded.cancel();
            }
        }
    });
    let stdin = InspectWriter::new(stdin, {
        let pulse = pulse.clone();
        move |bytes: &[u8]| {
            if bytes.len() >= TELLING_WRITE_BYTES {
                pulse.beat();
            }
        }
    });
    let failed = |silence: String| match heard.load(Relaxed) {
        0 => (Kind::Offline, silence),
        _ => (Kind::Incompatible, "its output is not an MCP handshake".into()),
    };
    let ended = || failed("its command ended without an answer".into());
    let handshake = async {
        let closed = CancellationToken::new();
        let wire = Wire::new(stdout, stdin, closed.clone());
        let client = Listeners::default().serve(wire).await.map_err(|_| ended())?;
        match client.list_all_tools_with_max_pages(MAX_TOOL_PAGES).await {
            Ok(tools) if tools.items.iter().any(is_our_exec) => {
                let link = Arc::new(Link::new(&client, pulse, closed));
                Ok((client, link))
            }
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
