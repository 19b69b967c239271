//! A link's two pipes, as rmcp's transport. rmcp alone would queue commands without bound behind a
//! write that hangs, where none can be taken back.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, GetExtensions, JsonRpcMessage, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Sink, sink};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

const MAX_REPLY_BYTES: usize = 16 << 20;

/// The right to write a command. It travels in the request, and ends with the request's last byte.
#[derive(Clone)]
pub struct Turn {
    pub _held: Arc<OwnedMutexGuard<()>>,
}

pub struct Wire<R: AsyncRead, W> {
    stdout: AsyncRwTransport<RoleClient, R, Sink>,
    stdin: Arc<AsyncMutex<W>>,
    closed: CancellationToken,
}

impl<R: AsyncRead + Send + Unpin, W> Wire<R, W> {
    pub fn new(stdout: R, stdin: W, closed: CancellationToken) -> Self {
        let stdout = AsyncRwTransport::new(stdout, sink()).with_max_line_length(MAX_REPLY_BYTES);
        Self { stdout, stdin: Arc::new(stdin.into()), closed }
    }
}

impl<R, W> Transport<RoleClient> for Wire<R, W>
where
    R: AsyncRead + Send + Unpin,
    W: AsyncWrite + Send + Unpin + 'static,
{
    type Error = io::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let turn = match &mut message {
            JsonRpcMessage::Request(sent) => sent.request.extensions_mut().remove::<Turn>(),
            _ => None,
        };
        let stdin = self.stdin.clone();
        // Once the link is closed, the rest of a half-written command must never arrive.
        let writing = self.closed.clone().run_until_cancelled_owned(async move {
            let _turn = turn;
            let line = encode(message)?;
            stdin.lock().await.write_all(&line).await
        });
        async { writing.await.unwrap_or_else(|| Err(io::ErrorKind::BrokenPipe.into())) }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.stdout.receive().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A command's arguments go around rmcp's serializer, which would copy them twice.
fn encode(mut message: ClientJsonRpcMessage) -> serde_json::Result<Vec<u8>> {
    let mut arguments = None;
    if let JsonRpcMessage::Request(sent) = &mut message
        && let ClientRequest::CallToolRequest(call) = &mut sent.request
    {
        arguments = call.params.arguments.take();
    }
    let mut message = serde_json::to_value(message)?;
    if let Some(arguments) = arguments {
        message["params"]["arguments"] = arguments.into();
    }
    let mut line = serde_json::to_vec(&message)?;
    line.push(b'\n');
    Ok(line)
}

/// When the far end last gave a sign of life.
#[derive(Clone)]
pub struct Pulse(Arc<Mutex<Instant>>);

impl Pulse {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub fn beat(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    /// Ends once `span` has passed without a beat, counting from now.
    pub async fn missing_for(&self, span: Duration) {
        let mut deadline = Instant::now() + span;
        while deadline > Instant::now() {
            sleep_until(deadline).await;
            deadline = *self.0.lock().unwrap_or_else(PoisonError::into_inner) + span;
        }
    }
}
