//! The audit log: JSON lines that say who ran what, and never hold env values, stdin or output.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use rmcp::model::{CallToolResult, JsonObject, object};
use serde_json::{Value, json};
use tokio::sync::Mutex as AsyncMutex;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{self, FormatTime};

use crate::config::Located;
use crate::fleet::Reply;
use crate::tools::Summary;

const OWNER_ONLY: u32 = 0o600;
/// Anyone who reaches the port can be refused, and a full disk would stop every command.
const HTTP_REFUSALS_PER_WINDOW: u64 = 60;
const WINDOW: Duration = Duration::from_secs(60);

pub struct Audit {
    path: Option<Arc<AsyncMutex<PathBuf>>>,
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

impl Audit {
    pub fn open(path: Option<Located<PathBuf>>) -> anyhow::Result<Self> {
        if let Some(Located { value: path, place }) = &path {
            open(path).with_context(|| format!("{place}: cannot write {}", path.display()))?;
        }
        Ok(Self {
            path: path.map(|path| Arc::new(AsyncMutex::new(path.value))),
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis(),
            calls: AtomicU64::new(1),
            refusals: Mutex::new(RefusalBudget { since: Instant::now(), written: 0, skipped: 0 }),
        })
    }

    pub fn call(&self, token: &str, summary: &Summary) -> CallRecord<'_> {
        let fields = json!({
            "call": format!("{:x}-{}", self.started, self.calls.fetch_add(1, Relaxed)),
            "token": token,
            "server_id": summary.server_id.as_ref().ok(),
        });
        CallRecord { audit: self, fields: object(fields) }
    }

    pub async fn http_refusal(&self, status: u16, token: Option<&str>, peer: SocketAddr) {
        let Some(skipped) = self.refusals.lock().ok().and_then(|mut budget| budget.spend()) else {
            return;
        };
        let line = json!({
            "event": "http_refused",
            "status": status,
            "token": token,
            "peer": peer.to_string(),
            "skipped": skipped,
        });
        let _ = self.write(object(line)).await;
    }

    async fn write(&self, mut line: JsonObject) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let path = path.clone().lock_owned().await;
        let mut now = String::new();
        time::SystemTime.format_time(&mut Writer::new(&mut now)).map_err(io::Error::other)?;
        line.insert("time".into(), now.into());
        let append = move || {
            append(&path, &line).inspect_err(|error| {
                tracing::error!("cannot write the audit log {}: {error}", path.display());
            })
        };
        tokio::task::spawn_blocking(append).await?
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

/// Opens the file anew for each line, so that rotating it needs no signal.
fn append(path: &Path, line: &JsonObject) -> io::Result<()> {
    let (mut file, length) = open(path)?;
    let mut last = [b'\n'];
    if let Some(offset) = length.checked_sub(1) {
        file.read_at(&mut last, offset)?;
    }
    // A full disk may have torn the previous line. It must not spoil this one.
    let mut bytes = if last == [b'\n'] { Vec::new() } else { vec![b'\n'] };
    serde_json::to_writer(&mut bytes, line)?;
    bytes.push(b'\n');
    file.write_all(&bytes)
}

fn open(path: &Path) -> io::Result<(File, u64)> {
    let file = File::options().read(true).append(true).create(true).mode(OWNER_ONLY).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if metadata.permissions().mode() & 0o777 != OWNER_ONLY {
        file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
    }
    Ok((file, metadata.len()))
}
