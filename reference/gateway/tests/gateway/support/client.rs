//! An MCP client for each protocol era.

use std::cell::Cell;

use serde_json::{Value, json};

use super::http::Request;

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    /// 2025-11-25: `initialize`, then a session.
    Sessions,
    /// 2026-07-28: each request stands alone.
    Stateless,
    /// 2025-03-26: a session, and no header for the version.
    Batches,
    /// As Nezha's clients: no handshake and no headers of MCP's.
    Plain,
}

impl Era {
    pub const BOTH: [Self; 2] = [Self::Sessions, Self::Stateless];

    fn version(self) -> &'static str {
        match self {
            Self::Sessions => "2025-11-25",
            Self::Stateless => "2026-07-28",
            Self::Batches => "2025-03-26",
            Self::Plain => "2024-11-05",
        }
    }
}

pub struct Client {
    /// The headers that every request carries.
    pub blank: Request,
    era: Era,
    pub last_id: Cell<u64>,
}

impl Client {
    pub fn connect(address: &str, token: &str, era: Era) -> Self {
        let version = era.version();
        let mut blank = Request::new(address, String::new())
            .header("authorization", &format!("Bearer {token}"));
        if Era::BOTH.contains(&era) {
            blank = blank.header("mcp-protocol-version", version);
        }
        let mut client = Self { blank, era, last_id: Cell::new(0) };
        if [Era::Sessions, Era::Batches].contains(&era) {
            let response = client.initialize().send().response();
            client.blank =
                client.blank.header("mcp-session-id", &response.headers["mcp-session-id"]);
            assert_eq!(response.result()["protocolVersion"], version);
            client.notify("notifications/initialized", json!({}));
        }
        client
    }

    pub fn initialize(&self) -> Request {
        let hello = json!({
            "protocolVersion": self.era.version(),
            "capabilities": {},
            "clientInfo": {"name": "tests", "version": "0"},
        });
        self.request("initialize", hello).without("mcp-session-id")
    }

    pub fn request(&self, method: &str, mut params: Value) -> Request {
        let mut request = self.blank.clone();
        if self.era == Era::Stateless {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
            request = request.header("mcp-method", method);
            if let Some(name) = params["name"].as_str() {
                request = request.header("mcp-name", name);
            }
        }
        self.last_id.set(self.last_id.get() + 1);
        let id = self.last_id.get();
        request.body =
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string();
        request
    }

    pub fn posting(&self, body: Value) -> Request {
        Request { body: body.to_string(), ..self.blank.clone() }
    }

    pub fn notify(&self, method: &str, params: Value) {
        let note = json!({"jsonrpc": "2.0", "method": method, "params": params});
        assert_eq!(self.posting(note).status(), 202);
    }

    pub fn end_session(&self) {
        let mut request = self.blank.clone();
        request.line = "DELETE /mcp";
        assert_eq!(request.status() / 100, 2);
    }

    pub fn tool(&self, name: &str, arguments: Value) -> Request {
        self.request("tools/call", json!({"name": name, "arguments": arguments}))
    }

    pub fn exec(&self, arguments: Value) -> Value {
        self.tool("exec", arguments).send().result()
    }

    pub fn list_servers(&self) -> Value {
        self.tool("list_servers", json!({})).send().result()["structuredContent"]["servers"].take()
    }
}

/// The arguments of `exec` for a shell script.
pub fn script(server_id: u64, script: &str) -> Value {
    json!({"server_id": server_id, "cmd": "sh", "args": ["-c", script], "timeout_seconds": 200})
}

#[track_caller]
pub fn stdout(result: &Value) -> &str {
    assert_eq!(result["structuredContent"]["exit_code"], 0, "{result}");
    result["structuredContent"]["stdout"].as_str().unwrap()
}

/// The text of an error, which must begin with `code`.
#[track_caller]
pub fn error_text<'a>(result: &'a Value, code: &str) -> &'a str {
    let text = result["content"][0]["text"].as_str().unwrap();
    assert!(result["isError"] == true && text.starts_with(&format!("{code}: ")), "{result}");
    text
}
