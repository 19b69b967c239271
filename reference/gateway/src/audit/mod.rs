//! The audit log: JSON lines that say who ran what, and never hold env values, stdin or output.

mod file;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use hyper::HeaderMap;
use rmcp::model::{CallToolResult, JsonObject, object};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{self, FormatTime};

use self::file::Appender;
use crate::config::Located;
use crate::failure::{Failure, Kind};
use crate::fleet::Reply;
use crate::tools::Summary;

/// Anyone who reaches the port can be refused, and a full disk would stop every command.
const HTTP_REFUSALS_PER_WINDOW: u64 = 60;
const WINDOW: Duration = Duration::from_secs(60);

pub struct Audit {
    file: Mutex<Option<Appender>>,
    /// With `calls`, makes ids that stay unique across restarts.
    started: u128,
    calls: AtomicU64,
    refusals: Mutex<RefusalBudget>,
}

/// What all the lines about one call share.
pub struct CallRecord<'a> {
    audit: &'a Audit,
    fields: JsonObject,
}

struct RefusalBudget {
    since: Instant,
    written: u64,
    skipped: u64,
}

/// Where a request came from.
#[derive(Clone, Serialize)]
pub struct Address {
    peer: SocketAddr,
    /// What a proxy says, or a caller that poses as one.
    #[serde(skip_serializing_if = "Option::is_none")]
    forwarded_for: Option<String>,
}

impl Address {
    pub fn new(peer: SocketAddr, headers: &HeaderMap) -> Self {
        // The nearest proxy adds the last entry.
        let last_header = headers.get_all("x-forwarded-for").iter().next_back();
        let last_entry = last_header.and_then(|value| value.to_str().ok()?.rsplit(',').next());
        Self { peer, forwarded_for: last_entry.map(|entry| format!("{:.64}", entry.trim())) }
    }
}

impl Audit {
    /// It writes nothing until `write_to` is called.
    pub fn new() -> Self {
        Self {
            file: Mutex::default(),
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis(),
            calls: AtomicU64::new(1),
            refusals: Mutex::new(RefusalBudget { since: Instant::now(), written: 0, skipped: 0 }),
        }
    }

    /// After an error, lines go where they went before.
    pub fn write_to(&self, path: Option<Located<PathBuf>>) -> anyhow::Result<()> {
        let mut file = self.file();
        match path {
            None => *file = None,
            Some(path) if file.as_ref().is_some_and(|file| file.path == path.value) => {}
            Some(Located { value: path, place }) => {
                let failure = || format!("{place}: cannot write {}", path.display());
                *file = Some(Appender::start(&path).with_context(failure)?);
            }
        }
        Ok(())
    }

    pub fn call(&self, token: &str, address: &Address, summary: &Summary) -> CallRecord<'_> {
        let mut fields = object(json!({
            "call": format!("{:x}-{}", self.started, self.calls.fetch_add(1, Relaxed)),
            "token": token,
            "server_id": summary.server_id.as_ref().ok(),
        }));
        fields.extend(object(json!(address)));
        CallRecord { audit: self, fields }
    }

    pub async fn http_refusal(&self, status: u16, token: Option<&str>, address: &Address) {
        let Some(skipped) = self.refusals.lock().ok().and_then(|mut budget| budget.spend()) else {
            return;
        };
        let mut line = object(json!({
            "event": "http_refused",
            "status": status,
            "token": token,
            "skipped": skipped,
        }));
        line.extend(object(json!(address)));
        let _ = self.write(line).await;
    }

    async fn write(&self, mut line: JsonObject) -> io::Result<()> {
        let outcome = {
            let Some(file) = &*self.file() else { return Ok(()) };
            let mut now = String::new();
            time::SystemTime.format_time(&mut Writer::new(&mut now)).map_err(io::Error::other)?;
            line.insert("time".into(), now.into());
            file.queue(line)
        };
        outcome.await.map_err(io::Error::other)?
    }

    fn file(&self) -> MutexGuard<'_, Option<Appender>> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl CallRecord<'_> {
    pub async fn refused(&self, summary: &Summary, code: &str) {
        let argv = summary.argv.as_ref().ok();
        let cwd = summary.cwd.as_ref().ok();
        let line = json!({"event": "refused", "argv": argv, "cwd": cwd, "outcome": code});
        let _ = self.write(line).await;
    }

    pub async fn starting(&self, summary: &Summary) -> io::Result<()> {
        let argv = summary.argv.as_ref().ok();
        let cwd = summary.cwd.as_ref().ok();
        self.write(json!({"event": "start", "argv": argv, "cwd": cwd})).await
    }

    /// The command has run by now, so its result is delivered even if this line is lost.
    pub async fn ended(&self, reply: &Reply) {
        let mut line = match reply {
            Reply::Result(result) => outcome_of(result),
            Reply::Error(error) => json!({"outcome": "server_error", "code": error.code}),
            Reply::Failure(Failure {
                kind: kind @ (Kind::Cancelled | Kind::Revoked),
                was_stopped,
                ..
            }) => {
                json!({"outcome": kind.code(), "sent": was_stopped})
            }
            Reply::Failure(failure) => json!({"outcome": failure.kind.code()}),
        };
        line["event"] = "end".into();
        let _ = self.write(line).await;
    }

    async fn write(&self, line: Value) -> io::Result<()> {
        let mut line = object(line);
        line.extend(self.fields.clone());
        self.audit.write(line).await
    }
}

/// Copies only named facts. The server's own messages could quote an argument.
fn outcome_of(result: &CallToolResult) -> Value {
    const FACTS: [&str; 6] =
        ["exit_code", "signal", "timed_out", "duration_ms", "stdout_bytes", "stderr_bytes"];
    let fields = result.structured_content.as_ref();
    let outcome = match (result.is_error, fields) {
        (Some(true), None) => "server_refused",
        (Some(true), Some(_)) => "failed_to_start",
        _ => "finished",
    };
    let mut line = json!({"outcome": outcome});
    for name in FACTS {
        if let Some(value) = fields.and_then(|fields| fields.get(name)) {
            line[name] = value.clone();
        }
    }
    line
}

impl RefusalBudget {
    /// If a line may be written, how many were left out before it.
    fn spend(&mut self) -> Option<u64> {
        if self.since.elapsed() >= WINDOW {
            self.since = Instant::now();
            self.written = 0;
        }
        if self.written == HTTP_REFUSALS_PER_WINDOW {
            self.skipped += 1;
            return None;
        }
        self.written += 1;
        Some(std::mem::take(&mut self.skipped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn sixty_refusals_are_written_in_a_minute_and_the_rest_are_counted() {
        let mut budget = RefusalBudget { since: Instant::now(), written: 0, skipped: 0 };
        assert_eq!((0..70).filter_map(|_| budget.spend()).count(), 60);
        tokio::time::advance(Duration::from_millis(59_999)).await;
        assert_eq!(budget.spend(), None);
        tokio::time::advance(Duration::from_millis(1)).await;
        assert_eq!([budget.spend(), budget.spend()], [Some(11), Some(0)]);
    }
}
