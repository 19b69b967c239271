//! Writes messages in order, and keeps count of what the host has yet to read.

use std::io;
use std::sync::Arc;

use rmcp::model::{ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use shellproof_common::json::{Outline, escape_line_breaks};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::os::Writer;
use crate::MAX_REPLY_BYTES;

const MAX_UNREAD_BYTES: usize = 16 << 20;
/// What a queued line takes besides its text.
const LINE_OVERHEAD: usize = 256;

/// The messages that wait for the host. While it is full, whatever would add to it waits too.
#[derive(Clone, Default)]
pub struct Backlog {
    bytes: watch::Sender<usize>,
    turn: Arc<Mutex<()>>,
}

impl Backlog {
    fn is_full(&self) -> bool {
        *self.bytes.borrow() >= MAX_UNREAD_BYTES
    }

    pub(super) async fn has_room(&self) {
        if self.is_full() {
            let _ = self.bytes.subscribe().wait_for(|bytes| *bytes < MAX_UNREAD_BYTES).await;
        }
    }

    /// Lets calls build their large replies one at a time, each once the last has been counted.
    pub async fn turn_to_reply(&self) {
        let _turn = self.turn.lock().await;
        tokio::task::yield_now().await;
        self.has_room().await;
    }
}

pub struct Output {
    lines: mpsc::UnboundedSender<Vec<u8>>,
    pub backlog: Backlog,
}

impl Output {
    /// The task ends when all is written and `Output` has gone, or when the host has.
    pub fn start(mut stdout: Writer, shutdown: CancellationToken) -> (Self, JoinHandle<()>) {
        let (lines, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        let backlog = Backlog::default();
        let unread = backlog.bytes.clone();
        let writer = tokio::spawn(async move {
            let _host_left = shutdown.drop_guard();
            while let Some(line) = queue.recv().await {
                if stdout.write_all(&line).await.and(stdout.flush().await).is_err() {
                    return;
                }
                unread.send_modify(|bytes| *bytes -= line.len() + LINE_OVERHEAD);
            }
        });
        (Self { lines, backlog }, writer)
    }

    pub fn send(&self, message: &ServerJsonRpcMessage) -> io::Result<()> {
        // Progress is of no use to a host that is not reading.
        if answered(message).is_none() && self.backlog.is_full() {
            return Ok(());
        }
        self.write(encode(message)?)
    }

    pub fn write(&self, mut line: Vec<u8>) -> io::Result<()> {
        line.push(b'\n');
        self.backlog.bytes.send_modify(|bytes| *bytes += line.len() + LINE_OVERHEAD);
        self.lines.send(line).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

pub fn answered(message: &ServerJsonRpcMessage) -> Option<&RequestId> {
    match message {
        JsonRpcMessage::Response(response) => Some(&response.id),
        JsonRpcMessage::Error(error) => error.id.as_ref(),
        _ => None,
    }
}

pub fn encode(message: &ServerJsonRpcMessage) -> io::Result<Vec<u8>> {
    // serde_json escapes byte by byte, which takes longer than the command took to write them.
    let json = escape_line_breaks(sonic_rs::to_string(message)?).into_bytes();
    // Results are cut to fit. This is for an error that echoes a huge method name or id.
    if json.len() >= MAX_REPLY_BYTES {
        let error = ErrorData::invalid_request("the reply would be over 10 MiB", None);
        let id = answered(message).filter(|id| id.to_string().len() < Outline::LIMIT);
        return encode(&JsonRpcMessage::error(error, id.cloned()));
    }
    Ok(json)
}
