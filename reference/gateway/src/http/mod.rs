//! Accepts connections, bounds them, and closes them so that a refusal is heard.

mod body;
mod endpoint;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::endpoint::{Endpoint, PATH};

const MAX_CONNECTIONS: usize = 4096;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// For a request's headers, and so also for a connection that idles between requests.
const HEAD_PATIENCE: Duration = Duration::from_secs(75);
const LINGER: Duration = Duration::from_secs(2);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long the last replies may take at shutdown.
const FINAL_FLUSH: Duration = Duration::from_millis(500);

pub async fn serve(listener: TcpListener, endpoint: Endpoint, shutdown: &CancellationToken) {
    let endpoint = Arc::new(endpoint);
    let connections = TaskTracker::new();
    while let Some(accepted) = shutdown.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) if connections.len() >= MAX_CONNECTIONS => turn_away(stream),
            Ok((stream, peer)) => {
                connections.spawn(converse(stream, peer, endpoint.clone(), shutdown.clone()));
            }
            Err(error) => {
                // Most likely out of descriptors, which only time can cure.
                tracing::warn!("cannot accept a connection: {error}");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    connections.close();
    let _ = timeout(FINAL_FLUSH, connections.wait()).await;
}

async fn converse(
    mut stream: TcpStream,
    peer: SocketAddr,
    endpoint: Arc<Endpoint>,
    shutdown: CancellationToken,
) {
    // Events are small writes, which Nagle's algorithm would hold back for 40 ms.
    let _ = stream.set_nodelay(true);
    {
        let service = service_fn(|request| {
            let endpoint = endpoint.clone();
            async move { Ok::<_, Infallible>(endpoint.respond(request, peer).await) }
        });
        // At EOF hyper drops the request's future, and that is how rmcp sees a disconnect.
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_PATIENCE)
                .max_buf_size(MAX_HEAD_BYTES)
                .serve_connection(TokioIo::new(&mut stream), service)
        );
        if shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
            return;
        }
    }
    // Closing with a refused body still unread would reset the connection, and lose the refusal.
    let _ = stream.shutdown().await;
    let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}

/// Answers without waiting for anything, since there is no room to wait in.
fn turn_away(stream: TcpStream) {
    let reason = format!("too many connections (the limit is {MAX_CONNECTIONS})\n");
    let response = format!(
        "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{reason}",
        reason.len()
    );
    if let Ok(mut stream) = stream.into_std() {
        let _ = std::io::Write::write_all(&mut stream, response.as_bytes());
    }
}
