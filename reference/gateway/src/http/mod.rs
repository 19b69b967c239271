//! Accepts connections, bounds them, and closes them so that a refusal is heard.
//!
//! A request goes from `endpoint` to its token's `tenant`, and from there to `handler`: through
//! `exchange` if it has a session or is a batch.

mod body;
mod endpoint;
mod exchange;
mod handler;
mod rate;
mod response;
mod sessions;
mod tenant;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::coop::unconstrained;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::endpoint::{Endpoint, PATH};

const MAX_CONNECTIONS: usize = 4096;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// For a request's headers, and so also for a connection that idles between requests.
const HEAD_PATIENCE: Duration = Duration::from_secs(75);
/// A client that takes nothing for this long loses its connection, and we free its reply.
const WRITE_PATIENCE: Duration = Duration::from_secs(60);
const LINGER: Duration = Duration::from_secs(2);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long the last replies may take at shutdown.
const FINAL_FLUSH: Duration = Duration::from_millis(500);

pub async fn serve(listener: TcpListener, endpoint: &Arc<Endpoint>, shutdown: &CancellationToken) {
    let connections = TaskTracker::new();
    let mut reserve = None;
    while let Some((stream, peer)) =
        shutdown.run_until_cancelled(accept(&listener, &mut reserve)).await
    {
        if connections.len() >= MAX_CONNECTIONS {
            turn_away(stream, &format!("the limit is {MAX_CONNECTIONS}")).await;
            continue;
        }
        // Events are small writes, which Nagle's algorithm would hold back for 40 ms.
        let _ = stream.set_nodelay(true);
        connections.spawn(converse(stream, peer, endpoint.clone(), shutdown.clone()));
    }
    drop((listener, reserve));
    connections.close();
    let _ = timeout(FINAL_FLUSH, connections.wait()).await;
}

/// Keeps a descriptor in reserve, so that running out of them can still be answered.
async fn accept(listener: &TcpListener, reserve: &mut Option<OwnedFd>) -> (TcpStream, SocketAddr) {
    loop {
        if reserve.is_none() {
            *reserve = listener.as_fd().try_clone_to_owned().ok();
        }
        let error = match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => error,
        };
        *reserve = None;
        // Linux reports the lack even when nobody waits.
        match unconstrained(listener.accept()).now_or_never() {
            Some(Ok((stream, _))) => turn_away(stream, &error.to_string()).await,
            Some(Err(error)) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(ACCEPT_PAUSE).await;
            }
            None => {}
        }
    }
}

async fn converse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    endpoint: Arc<Endpoint>,
    shutdown: CancellationToken,
) {
    {
        let service = service_fn(|request| {
            let endpoint = endpoint.clone();
            async move { Ok::<_, Infallible>(endpoint.respond(request, peer).await) }
        });
        let mut timed = TimeoutWriter::new(&mut stream);
        timed.set_timeout(Some(WRITE_PATIENCE));
        let timed = pin!(timed);
        // At EOF hyper drops the request's future, and that is how rmcp sees a disconnect.
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_PATIENCE)
                .max_header_size(MAX_HEAD_BYTES)
                .max_buf_size(MAX_HEAD_BYTES)
                .serve_connection(TokioIo::new(timed), service)
        );
        if shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
            return;
        }
    }
    let _ = timeout(LINGER, close(stream)).await;
}

/// Closing with a refused request still unread would reset the connection, and lose the refusal.
async fn close(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let _ = stream.shutdown().await;
    let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
}

/// Waits only briefly, since there is no room to wait in and no other is accepted meanwhile.
async fn turn_away(mut stream: TcpStream, cause: &str) {
    let reason = format!("too many connections ({cause})\n");
    let response = format!(
        "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n\
         content-type: text/plain\r\ncontent-length: {}\r\n\r\n{reason}",
        reason.len()
    );
    let _ = stream.write_all(response.as_bytes()).await;
    let _ = timeout(ACCEPT_PAUSE, close(stream)).await;
}

#[cfg(test)]
mod tests;
