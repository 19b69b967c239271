//! JSON-RPC lines on stdio, for rmcp.
//!
//! rmcp's own transport lets calls run on after EOF, and drops an oversized request in silence
//! when its id comes last. Either leaves a host waiting.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ClientNotification, ErrorData, JsonRpcMessage,
    JsonRpcRequest, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const MAX_REQUEST_BYTES: usize = 16 << 20;
/// TypeScript clients drop the connection at a longer message.
pub const MAX_REPLY_BYTES: usize = 10 << 20;

pub struct Stdio {
    input: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    /// A field, since rmcp may drop `receive` in the middle of a line.
    line: Vec<u8>,
    oversized: Option<Outline>,
    output: mpsc::UnboundedSender<Vec<u8>>,
    in_flight: HashSet<RequestId>,
    shutdown: CancellationToken,
}

/// The transport and the task that writes for it. Losing either direction fires `shutdown`.
pub fn stdio(shutdown: CancellationToken) -> io::Result<(Stdio, JoinHandle<()>)> {
    // tokio's own stdio costs a thread hop per message, so it serves only terminals and files.
    let input: Box<dyn AsyncRead + Send + Unpin> = match classify(io::stdin().as_fd())? {
        Stream::Pipe(file) => Box::new(pipe::Receiver::from_file(file)?),
        Stream::Socket(socket) => Box::new(socket),
        Stream::Other => Box::new(tokio::io::stdin()),
    };
    let mut stdout: Box<dyn AsyncWrite + Send + Unpin> = match classify(io::stdout().as_fd())? {
        Stream::Pipe(file) => Box::new(pipe::Sender::from_file(file)?),
        Stream::Socket(socket) => Box::new(socket),
        Stream::Other => Box::new(tokio::io::stdout()),
    };
    let (output, mut lines) = mpsc::unbounded_channel::<Vec<u8>>();
    let host_left = shutdown.clone();
    let writer = tokio::spawn(async move {
        while let Some(line) = lines.recv().await {
            if stdout.write_all(&line).await.and(stdout.flush().await).is_err() {
                return host_left.cancel();
            }
        }
    });
    let (input, line, in_flight) = (BufReader::new(input), Vec::new(), HashSet::new());
    Ok((Stdio { input, line, oversized: None, output, in_flight, shutdown }, writer))
}

enum Stream {
    Pipe(File),
    /// What Node hosts provide.
    Socket(UnixStream),
    Other,
}

fn classify(fd: BorrowedFd) -> io::Result<Stream> {
    let file = File::from(fd.try_clone_to_owned()?);
    let kind = file.metadata()?.file_type();
    if kind.is_socket() {
        let socket = std::os::unix::net::UnixStream::from(std::os::fd::OwnedFd::from(file));
        socket.set_nonblocking(true)?;
        return UnixStream::from_std(socket).map(Stream::Socket);
    }
    Ok(if kind.is_fifo() { Stream::Pipe(file) } else { Stream::Other })
}

impl Stdio {
    fn write(&self, message: &ServerJsonRpcMessage) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        // Results are cut to fit. This is for an error that echoes a huge method name or id.
        if line.len() > MAX_REPLY_BYTES {
            let error = ErrorData::invalid_request("the reply would be over 10 MiB", None);
            let id = answered(message).filter(|id| id.to_string().len() < Outline::LIMIT);
            return self.write(&JsonRpcMessage::error(error, id.cloned()));
        }
        self.output.send(line).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Answers a request that cannot be served, if `json` shows its id.
    fn refuse(&self, json: &[u8], reason: String) {
        #[derive(Deserialize)]
        struct Envelope {
            id: RequestId,
            #[serde(rename = "method")]
            _method: serde::de::IgnoredAny,
        }
        tracing::warn!("{reason}");
        if let Ok(Envelope { id, .. }) = serde_json::from_slice(json) {
            let _ = self
                .write(&JsonRpcMessage::error(ErrorData::invalid_request(reason, None), Some(id)));
        }
    }

    /// The next line that is within the limit, or `None` at EOF.
    async fn next_line(&mut self) -> Option<Vec<u8>> {
        loop {
            let room = (MAX_REQUEST_BYTES + 1).saturating_sub(self.line.len());
            let mut input = (&mut self.input).take(room as u64);
            let read = input.read_until(b'\n', &mut self.line).await.ok()?;
            let ended = self.line.ends_with(b"\n") || (read == 0 && room > 0);
            let line = std::mem::take(&mut self.line);
            if self.oversized.is_none() && (ended || line.len() <= MAX_REQUEST_BYTES) {
                return (!line.is_empty()).then_some(line);
            }
            self.oversized.get_or_insert_default().push(&line);
            if let Some(outline) = self.oversized.take_if(|_| ended) {
                let limit = MAX_REQUEST_BYTES >> 20;
                self.refuse(&outline.json, format!("the request is over the limit of {limit} MiB"));
            }
        }
    }

    /// Tracks request ids: rmcp would run two calls that share one, and answer only one.
    fn admit(&mut self, message: &ClientJsonRpcMessage) -> bool {
        match message {
            JsonRpcMessage::Request(request) => return self.in_flight.insert(request.id.clone()),
            JsonRpcMessage::Notification(sent) => {
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.in_flight.remove(id);
                }
            }
            _ => {}
        }
        true
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        answered(&message).map(|id| self.in_flight.remove(id));
        std::future::ready(self.write(&message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let shutdown = self.shutdown.clone();
        while let Some(line) = shutdown.run_until_cancelled(self.next_line()).await.flatten() {
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            match parse(line) {
                // We ask nothing, and before the handshake rmcp would quit over a stray answer.
                Ok(JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)) => {}
                Ok(message) if self.admit(&message) => return Some(message),
                Ok(_) => self.refuse(line, "a request with this id is already running".into()),
                Err(_) if line.is_empty() => {}
                Err(error) => self.refuse(line, format!("not a valid MCP message: {error}")),
            }
        }
        shutdown.cancel();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// rmcp tries each kind of request in turn, and a tool call is the fourteenth: try that first.
fn parse(line: &[u8]) -> serde_json::Result<ClientJsonRpcMessage> {
    match serde_json::from_slice::<JsonRpcRequest<CallToolRequest>>(line) {
        Ok(call) => Ok(JsonRpcMessage::request(call.request.into(), call.id)),
        Err(_) => serde_json::from_slice(line),
    }
}

fn answered(message: &ServerJsonRpcMessage) -> Option<&RequestId> {
    match message {
        JsonRpcMessage::Response(response) => Some(&response.id),
        JsonRpcMessage::Error(error) => error.id.as_ref(),
        _ => None,
    }
}

/// The top level of a JSON object with its nested values emptied: enough to find the id of a
/// request that is too large to keep.
#[derive(Default)]
struct Outline {
    json: Vec<u8>,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Outline {
    const LIMIT: usize = 4096;

    fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let depth_before = self.depth;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if self.depth.min(depth_before) <= 1 && self.json.len() < Self::LIMIT {
                self.json.push(byte);
            }
        }
    }
}
