//! JSON-RPC lines on stdio, for rmcp.
//!
//! rmcp's own transport lets calls run on after EOF, and drops an oversized request in silence
//! when its id comes last. Either leaves a host waiting.

mod batches;
mod ids;
mod input;
mod os;
mod output;

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ErrorData, JsonRpcMessage, JsonRpcRequest, RequestId,
    ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::Transport;
use serde::Deserialize;
use serde_json::Value;
use shellproof_common::exec::MAX_CALLS_IN_FLIGHT;
use shellproof_common::json::{BATCH_REVISION, check_batch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::batches::{Batch, Batches};
use self::ids::Ids;
use self::input::{Input, Line};
use self::output::{Backlog, Output, answered, encode};

/// TypeScript clients drop the connection at a longer message.
pub const MAX_REPLY_BYTES: usize = 10 << 20;
/// Keeps a flood of requests from outrunning their replies. It is above the most calls that can
/// wait, for commands and for jobs, so that a cancellation is always read.
const MAX_UNANSWERED: usize = 2 * MAX_CALLS_IN_FLIGHT + 64;

pub struct Stdio {
    input: Input,
    output: Output,
    ids: Arc<Mutex<Ids>>,
    /// Read, and not yet given to rmcp.
    admitted: VecDeque<ClientJsonRpcMessage>,
    batches: Batches,
    has_batches: bool,
    shutdown: CancellationToken,
}

/// What a call may ask of the transport about its own reply.
pub struct Replies {
    backlog: Backlog,
    ids: Arc<Mutex<Ids>>,
}

impl Replies {
    pub async fn turn_to_reply(&self) {
        self.backlog.turn_to_reply().await;
    }

    pub fn promise(&self, request: &RequestId) -> bool {
        lock(&self.ids).promise(request)
    }
}

/// The transport and the task that writes for it. Losing either direction fires `shutdown`.
pub fn stdio(shutdown: CancellationToken) -> io::Result<(Stdio, JoinHandle<()>)> {
    let input = Input::new(os::stdin()?);
    let (output, writer) = Output::start(os::stdout()?, shutdown.clone());
    let stdio = Stdio {
        input,
        output,
        ids: Arc::default(),
        admitted: VecDeque::new(),
        batches: Batches::default(),
        has_batches: false,
        shutdown,
    };
    Ok((stdio, writer))
}

impl Stdio {
    pub fn replies(&self) -> Replies {
        Replies { backlog: self.output.backlog.clone(), ids: self.ids.clone() }
    }

    /// The next message for rmcp, or `None` once the host has closed our stdin.
    async fn next_message(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(message) = self.admitted.pop_front() {
                return Some(message);
            }
            if lock(&self.ids).len() >= MAX_UNANSWERED {
                // rmcp asks again after each reply.
                std::future::pending::<()>().await;
            }
            tokio::select! {
                biased;
                () = self.output.backlog.has_room() => {}
                () = os::stdin_closed() => return None,
            }
            match self.input.next_line().await? {
                Line::Within(line) => self.accept(line),
                Line::Beyond(outline, limit) => {
                    let outline = serde_json::from_slice(&outline.json).unwrap_or_default();
                    self.answer(&outline, Some(format!("the request is {limit}")));
                }
            }
        }
    }

    fn accept(&mut self, line: Vec<u8>) {
        let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        // By way of a `Value`, whose strings rmcp borrows. From text it copies each seven times.
        match serde_json::from_slice::<Value>(json) {
            Ok(value) => {
                drop(line);
                self.answer(&value, None);
            }
            Err(_) if json.is_empty() => {}
            Err(error) => {
                let id = serde_json::from_slice(json).ok().map(|Envelope { id, .. }| id);
                if let Some(refusal) = refusal(id, not_valid(error)) {
                    let _ = self.output.send(&refusal);
                }
            }
        }
    }

    /// Admits or refuses each message of a line. With an `objection` it refuses all.
    fn answer(&mut self, line: &Value, mut objection: Option<String>) {
        let messages = line.as_array().map_or(std::slice::from_ref(line), Vec::as_slice);
        let mut batch = (line.is_array() && self.has_batches).then(Batch::default);
        if line.is_array() && !self.has_batches {
            objection.get_or_insert(format!("only protocol {BATCH_REVISION} has batches"));
        }
        let objection = objection.or(check_batch(messages).err());
        for value in messages {
            let admitted = match &objection {
                Some(objection) => Err(objection.clone()),
                None => self.admit(value, batch.as_mut()),
            };
            let id = || Envelope::deserialize(value).ok().map(|envelope| envelope.id);
            let id = || fits_in_a_reply(&value["id"]).then(id).flatten();
            let Some(refusal) = admitted.err().and_then(|it| refusal(id(), it)) else { continue };
            let _ = match &mut batch {
                Some(batch) => encode(&refusal).map(|reply| batch.push(&reply)),
                None => self.output.send(&refusal),
            };
        }
        batch.into_iter().for_each(|batch| self.batches.add(batch));
        // A cancellation may have been all that a batch waited for.
        let _ = self.write_finished_batches();
    }

    fn admit(&mut self, value: &Value, batch: Option<&mut Batch>) -> Result<(), String> {
        if ![&value["id"], &value["params"]["_meta"]["progressToken"]]
            .into_iter()
            .all(fits_in_a_reply)
        {
            return Err("its id or its progress token is too long to be sent back".into());
        }
        let message = message_in(value).map_err(not_valid)?;
        if batch.is_some() && value["method"] == "initialize" {
            return Err("initialize must not be part of a batch".into());
        }
        let Some(message) = lock(&self.ids).admit(message)? else { return Ok(()) };
        if let (Some(batch), JsonRpcMessage::Request(request)) = (batch, &message) {
            batch.awaited.insert(request.id.clone());
        }
        self.admitted.push_back(message);
        Ok(())
    }

    fn deliver(&mut self, message: ServerJsonRpcMessage) -> io::Result<()> {
        if let JsonRpcMessage::Response(response) = &message
            && let ServerResult::InitializeResult(agreed) = &response.result
        {
            self.has_batches = agreed.protocol_version.as_str() == BATCH_REVISION;
        }
        let Some(ours) = answered(&message).cloned() else { return self.output.send(&message) };
        let Some(reply) = lock(&self.ids).address(message) else { return Ok(()) };
        for line in self.batches.hold(&ours, encode(&reply)?) {
            self.output.write(line)?;
        }
        self.write_finished_batches()
    }

    fn write_finished_batches(&mut self) -> io::Result<()> {
        let ids = lock(&self.ids);
        let arrays = self.batches.take_finished(|ours| ids.is_awaited(ours));
        arrays.into_iter().try_for_each(|array| self.output.write(array))
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(self.deliver(message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let shutdown = self.shutdown.clone();
        let message = shutdown.run_until_cancelled(self.next_message()).await.flatten();
        if message.is_none() {
            shutdown.cancel();
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Asked before it is copied, which would take several times its size.
fn fits_in_a_reply(name: &Value) -> bool {
    name.as_str().is_none_or(|text| text.len() < MAX_REPLY_BYTES)
}

/// rmcp tries each kind of request in turn, and a tool call is the fourteenth: try that first.
fn message_in(value: &Value) -> serde_json::Result<ClientJsonRpcMessage> {
    match JsonRpcRequest::<CallToolRequest>::deserialize(value) {
        Ok(call) => Ok(JsonRpcMessage::request(call.request.into(), call.id)),
        Err(_) => ClientJsonRpcMessage::deserialize(value),
    }
}

/// A request, which may be invalid in any other way.
#[derive(Deserialize)]
struct Envelope {
    id: RequestId,
    #[serde(rename = "method")]
    _method: serde::de::IgnoredAny,
}

/// Logs the reason. Without an id there is no reply.
fn refusal(id: Option<RequestId>, reason: String) -> Option<ServerJsonRpcMessage> {
    tracing::warn!("{reason}");
    Some(JsonRpcMessage::error(ErrorData::invalid_request(reason, None), Some(id?)))
}

fn not_valid(error: serde_json::Error) -> String {
    format!("not a valid MCP message: {:.400}", error.to_string())
}

fn lock(ids: &Mutex<Ids>) -> MutexGuard<'_, Ids> {
    ids.lock().unwrap_or_else(PoisonError::into_inner)
}
