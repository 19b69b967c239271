//! The two ways to ask which machines a token may use.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use serde_json::{Value, json};
use shellproof_common::arguments::Arguments;
use tokio::time::timeout;

use crate::failure::Kind;
use crate::fleet::Machine;

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);

pub fn list_servers(machines: &[Arc<Machine>]) -> CallToolResult {
    let line =
        |machine: &Arc<Machine>| format!("server_id {}: {}", machine.id, machine.server.name);
    let lines: Vec<String> = machines.iter().map(line).collect();
    let text = if lines.is_empty() { "no servers".into() } else { lines.join("\n") };
    let rows: Value = machines.iter().map(|machine| row(machine)).collect();
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.structured_content = Some(json!({"servers": rows}));
    result
}

/// Nezha's `server.list`. Its clients pass over a machine that is not `online`, so this connects.
pub async fn as_nezha(machines: &[Arc<Machine>], arguments: &JsonObject) -> CallToolResult {
    let online_only = match Arguments(arguments).flag("online_only") {
        Ok(flag) => flag,
        Err(reason) => return Kind::InvalidArgument.because(reason.to_string()).into(),
    };
    let _ = timeout(CONNECT_PATIENCE, join_all(machines.iter().map(Machine::try_to_connect))).await;
    let mut rows = Vec::new();
    for machine in machines.iter().filter(|machine| !online_only || machine.is_connected()) {
        let mut row = row(machine);
        row["id"] = row["server_id"].clone();
        row["online"] = row["connected"].clone();
        rows.push(row);
    }
    CallToolResult::structured(json!({"count": rows.len(), "servers": rows}))
}

fn row(machine: &Machine) -> Value {
    let name = &machine.server.name;
    json!({"server_id": machine.id, "name": name, "connected": machine.is_connected()})
}
