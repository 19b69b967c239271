//! Raw JSON-RPC in both protocol eras, over stdio or HTTP.
//!
//! It is our own because the harness must send, and notice, what an SDK would hide.

mod buffer;
mod events;
mod http;
mod inbox;
mod stdio;
mod transcript;

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

pub use self::buffer::Bulk;
pub use self::http::{Endpoint, Http};
pub use self::inbox::{Answer, Inbox, Reply};
pub use self::stdio::{Pipes, Stdio};
pub use self::transcript::Transcript;

const LEGACY_VERSION: &str = "2025-11-25";
const MODERN_VERSION: &str = "2026-07-28";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Era {
    /// 2024-11-05 to 2025-11-25, which open with `initialize`
    Legacy,
    /// 2026-07-28, where every request carries its own `_meta`
    Modern,
}

impl Era {
    pub fn version(self) -> &'static str {
        match self {
            Self::Legacy => LEGACY_VERSION,
            Self::Modern => MODERN_VERSION,
        }
    }

    /// The method and parameters of the first request.
    pub fn opening(self) -> (&'static str, Value) {
        let client = client_info();
        match self {
            Self::Legacy => (
                "initialize",
                json!({"protocolVersion": LEGACY_VERSION, "capabilities": {}, "clientInfo": client}),
            ),
            Self::Modern => ("server/discover", json!({})),
        }
    }

    /// With what every request of this era carries.
    pub fn params(self, mut params: Value) -> Value {
        if self == Self::Modern {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = MODERN_VERSION.into();
            meta["io.modelcontextprotocol/clientInfo"] = client_info();
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
        }
        params
    }
}

fn client_info() -> Value {
    json!({"name": "shellproof", "version": env!("CARGO_PKG_VERSION")})
}

pub enum Transport {
    Stdio(Stdio),
    Http(Http),
}

/// A request that has been sent.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub id: u64,
    pub sent: Instant,
}

pub struct Client {
    pub era: Era,
    pub transport: Transport,
    pub inbox: Arc<Inbox>,
}

impl Client {
    pub fn request(&self, method: &str, params: Value) -> Ticket {
        self.request_in(self.era, method, params)
    }

    pub fn request_in(&self, era: Era, method: &str, params: Value) -> Ticket {
        let ticket = Ticket { id: self.inbox.expect_reply(), sent: Instant::now() };
        let params = era.params(params);
        self.send(&json!({"jsonrpc": "2.0", "id": ticket.id, "method": method, "params": params}));
        ticket
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub fn send_raw(&self, line: &str) {
        self.inbox.note_sent(line);
        match &self.transport {
            Transport::Stdio(stdio) => stdio.send(line.into()),
            Transport::Http(http) => http.post(&Value::Null, line.into(), self.era),
        }
    }

    fn send(&self, message: &Value) {
        let line = message.to_string();
        self.inbox.note_sent(&line);
        match &self.transport {
            Transport::Stdio(stdio) => stdio.send(line),
            Transport::Http(http) => http.post(message, line, self.era),
        }
    }

    /// Ends the handshake, given the result of the opening request.
    pub fn acknowledge(&self, opened: &Value) {
        if self.era == Era::Legacy {
            if let Some(http) = self.http()
                && let Some(version) = opened["protocolVersion"].as_str()
            {
                http.agree_on(version);
            }
            self.notify("notifications/initialized", json!({}));
        }
    }

    pub fn http(&self) -> Option<&Http> {
        match &self.transport {
            Transport::Http(http) => Some(http),
            Transport::Stdio(_) => None,
        }
    }

    pub fn stdio(&self) -> Option<&Stdio> {
        match &self.transport {
            Transport::Stdio(stdio) => Some(stdio),
            Transport::Http(_) => None,
        }
    }

    pub fn cancel(&self, id: impl Into<Value>) {
        let id = id.into();
        match &self.transport {
            Transport::Http(http) if self.era == Era::Modern => http.disconnect(&id),
            _ => self.notify("notifications/cancelled", json!({"requestId": id})),
        }
    }
}
