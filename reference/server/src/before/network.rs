//! One attempt at a TCP or an HTTP healthcheck.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, ensure};
use shellproof_config::values::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const MAX_REPLY_BYTES: u64 = 64 << 10;
const TIME_FOR_THE_REST: Duration = Duration::from_secs(1);

/// Looks a name up on a thread of our own, since tokio panics if it cannot start one.
pub async fn connect(address: &str) -> io::Result<TcpStream> {
    if let Ok(numeric) = address.parse::<SocketAddr>() {
        return TcpStream::connect(numeric).await;
    }
    let (found, addresses) = tokio::sync::oneshot::channel();
    let address = address.to_owned();
    std::thread::Builder::new().spawn(move || drop(found.send(address.to_socket_addrs())))?;
    let addresses = addresses.await.map_err(io::Error::other)??;
    TcpStream::connect(addresses.as_slice()).await
}

/// Fails unless the status is 2xx.
pub async fn get(Url { address, host, target }: &Url) -> anyhow::Result<()> {
    let mut stream = connect(&address.0).await?;
    let request = format!("GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    let (mut reply, mut line) = (BufReader::new(stream.take(MAX_REPLY_BYTES)), Vec::new());
    reply.read_until(b'\n', &mut line).await?;
    // To close with the rest unread would reset the connection, which services log.
    let read_on = async move { tokio::io::copy_buf(&mut reply, &mut tokio::io::sink()).await };
    tokio::spawn(tokio::time::timeout(TIME_FOR_THE_REST, read_on));
    let line = String::from_utf8_lossy(&line);
    let status = line.strip_prefix("HTTP/").and_then(|rest| rest.split_whitespace().nth(1));
    let status: u16 = status.and_then(|it| it.parse().ok()).context("the reply is not HTTP")?;
    ensure!((200..300).contains(&status), "status {status}");
    Ok(())
}
