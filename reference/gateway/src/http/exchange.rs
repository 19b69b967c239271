//! Answers the messages of a session or a batch, which a later message may cancel.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::Bytes;
use rmcp::model::{ErrorData, RequestId};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc::{self, Sender};

use super::handler::{Envelope, Handler};
use super::response::{self, JSON, Response};
use super::sessions::Session;

pub struct Exchange {
    pub handler: Handler,
    pub envelope: Envelope,
    pub session: Arc<Session>,
    /// The session is this POST's own, so a disconnect is the only way to cancel.
    pub is_alone: bool,
}

#[derive(PartialEq)]
pub enum Kind {
    Request(RequestId),
    /// A notification, or a response.
    Unanswered,
    Invalid,
}

impl Kind {
    pub fn of(message: &Value) -> Self {
        let has = |key| message.get(key).is_some();
        match (message["method"].is_string(), RequestId::deserialize(&message["id"])) {
            _ if message["jsonrpc"] != "2.0" => Self::Invalid,
            (true, Ok(id)) => Self::Request(id),
            (true, Err(_)) if message["id"].is_null() => Self::Unanswered,
            (false, _) if has("result") || has("error") => Self::Unanswered,
            _ => Self::Invalid,
        }
    }
}

/// Where the replies go, and in which form.
#[derive(Clone)]
struct Outlet {
    chunks: Sender<Bytes>,
    as_events: bool,
}

impl Exchange {
    pub async fn answer(self, posted: Value) -> Response {
        let (messages, is_batch) = match posted {
            Value::Array(messages) => (messages, true),
            message => (vec![message], false),
        };
        let has_replies = messages.iter().any(|message| Kind::of(message) != Kind::Unanswered);
        let wants_progress =
            |message: &Value| message.pointer("/params/_meta/progressToken").is_some();
        let as_events = self.envelope.accepts_events()
            && has_replies
            && (!is_batch || messages.iter().any(wants_progress));
        let disconnect = self.is_alone.then(|| self.session.ended.clone().drop_guard());

        let (chunks, mut replies) = mpsc::channel(1);
        let outlet = Outlet { chunks, as_events };
        let exchange = Arc::new(self);
        for message in messages {
            exchange.start(message, outlet.clone());
        }
        drop(outlet);
        if as_events {
            return response::events(replies, disconnect);
        }
        let mut all = Vec::new();
        while let Some(reply) = replies.recv().await {
            all.push(reply);
        }
        if all.is_empty() {
            return response::accepted();
        }
        response::whole(StatusCode::OK, JSON, if is_batch { array(all) } else { all.remove(0) })
    }

    /// A request goes on in a task of its own, since in a session a disconnect cancels nothing.
    fn start(self: &Arc<Self>, message: Value, outlet: Outlet) {
        let id = match Kind::of(&message) {
            Kind::Request(id) if message["method"] == "initialize" => {
                return outlet.refuse(Some(id), "initialize must not be part of a batch");
            }
            Kind::Request(id) => id,
            Kind::Unanswered => return self.note(&message),
            Kind::Invalid => {
                let id = RequestId::deserialize(&message["id"]).ok();
                return outlet.refuse(id, "not a JSON-RPC message");
            }
        };
        let Some(claim) = self.session.claim(&id) else {
            return outlet.refuse(Some(id), "a request with this id is already running");
        };
        let exchange = self.clone();
        tokio::spawn(async move {
            let answering = async {
                let response = exchange.handler.answer(&exchange.envelope, message).await;
                outlet.forward(response).await;
            };
            tokio::select! {
                biased;
                () = claim.cancelled.cancelled() => {}
                () = answering => {}
            }
        });
    }

    fn note(&self, message: &Value) {
        if message["method"] == "notifications/cancelled"
            && let Ok(id) = RequestId::deserialize(&message["params"]["requestId"])
        {
            self.session.cancel(&id);
        }
    }
}

impl Outlet {
    /// Reads `response` to its end, whether or not the client is still there.
    async fn forward(&self, mut response: Response) {
        let is_events = response::is_events(&response);
        while let Some(Ok(frame)) = response.frame().await {
            let data = frame.into_data().unwrap_or_default();
            if is_events {
                let _ = self.chunks.send(data).await;
            } else {
                self.send(data).await;
            }
        }
    }

    fn refuse(self, id: Option<RequestId>, reason: &'static str) {
        let error = response::error_message(ErrorData::invalid_request(reason, None), id);
        tokio::spawn(async move { self.send(error).await });
    }

    async fn send(&self, mut message: Bytes) {
        if self.as_events {
            message = [&b"data: "[..], &message, b"\n\n"].concat().into();
        }
        let _ = self.chunks.send(message).await;
    }
}

fn array(replies: Vec<Bytes>) -> Bytes {
    let mut array = Vec::with_capacity(replies.iter().map(|reply| reply.len() + 2).sum());
    for reply in replies {
        array.push(if array.is_empty() { b'[' } else { b',' });
        array.extend_from_slice(&reply);
    }
    array.push(b']');
    array.into()
}
