//! JSON-RPC lines on stdio, for rmcp.
//!
//! rmcp's own transport lets calls run on after EOF, and drops an oversized request in silence
//! when its id comes last. Either leaves a host waiting.

mod ids;
mod input;
mod output;
mod streams;

use std::io;
use std::sync::{Arc, Mutex};

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ErrorData, JsonRpcMessage, JsonRpcRequest, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use serde::Deserialize;
use serde_json::Value;
use shellproof_common::exec::MAX_CALLS_IN_FLIGHT;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::ids::Ids;
use self::input::{Input, Line};
use self::output::{Backlog, Output};
use crate::process::lock;

/// Keeps a flood of requests from outrunning their replies. It is above the most calls that can
/// wait, for commands and for jobs, so that a cancellation is always read.
const MAX_UNANSWERED: usize = 2 * MAX_CALLS_IN_FLIGHT + 64;

pub struct Stdio {
    input: Input,
    output: Output,
    ids: Arc<Mutex<Ids>>,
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
    let input = Input::new(streams::stdin()?);
    let (output, writer) = Output::start(streams::stdout()?, shutdown.clone());
    Ok((Stdio { input, output, ids: Arc::default(), shutdown }, writer))
}

impl Stdio {
    pub fn replies(&self) -> Replies {
        Replies { backlog: self.output.backlog.clone(), ids: self.ids.clone() }
    }

    fn refuse(&self, id: Option<RequestId>, reason: String) {
        tracing::warn!("{reason}");
        if id.is_some() {
            let error = ErrorData::invalid_request(reason, None);
            let _ = self.output.send(&JsonRpcMessage::error(error, id));
        }
    }

    /// The next message for rmcp, or `None` once the host has closed our stdin.
    async fn next_message(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if lock(&self.ids).len() >= MAX_UNANSWERED {
                // rmcp asks again after each reply.
                std::future::pending::<()>().await;
            }
            tokio::select! {
                biased;
                () = self.output.backlog.has_room() => {}
                () = streams::stdin_closed() => return None,
            }
            match self.input.next_line().await? {
                Line::Within(line) => {
                    if let Some(message) = self.accept(line) {
                        return Some(message);
                    }
                }
                Line::Beyond(outline, limit) => {
                    self.refuse(id_in(&outline.json), format!("the request is {limit}"));
                }
            }
        }
    }

    fn accept(&mut self, line: Vec<u8>) -> Option<ClientJsonRpcMessage> {
        let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if json.is_empty() {
            return None;
        }
        // By way of a `Value`, whose strings rmcp borrows. From text it copies each seven times.
        let value = serde_json::from_slice::<Value>(json);
        let id = match &value {
            Ok(value) => Envelope::deserialize(value).ok().map(|envelope| envelope.id),
            Err(_) => id_in(json),
        };
        drop(line);
        let admitted = match value.and_then(|value| message_in(&value)) {
            Ok(message) => lock(&self.ids).admit(message).map_err(String::from),
            Err(error) => Err(format!("not a valid MCP message: {:.400}", error.to_string())),
        };
        admitted.unwrap_or_else(|reason| {
            self.refuse(id, reason);
            None
        })
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let message = lock(&self.ids).address(message);
        std::future::ready(message.map_or(Ok(()), |message| self.output.send(&message)))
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

fn id_in(json: &[u8]) -> Option<RequestId> {
    serde_json::from_slice(json).ok().map(|Envelope { id, .. }| id)
}
