//! A server on stdio, past its handshake.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shellproof_stopwatch::BlockingClient;

const PATIENCE: Duration = Duration::from_secs(60);

// The client drops first. That closes the server's stdin, which ends it and its commands.
pub struct Server {
    pub client: BlockingClient,
    process: Awaited,
}

struct Awaited(Child);

impl Drop for Awaited {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

impl Server {
    pub fn start(command: &mut Command) -> Result<Self> {
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.with_context(|| format!("cannot start {command:?}"))?;
        let stdin = File::from(OwnedFd::from(child.stdin.take().context("no stdin")?));
        let stdout = File::from(OwnedFd::from(child.stdout.take().context("no stdout")?));
        let client = BlockingClient::new(stdin, stdout, PATIENCE, || false);
        let mut server = Self { client, process: Awaited(child) };
        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "shellproof-benches", "version": "0"},
        });
        server.ask("initialize", &hello)?;
        server.client.notify("notifications/initialized")?;
        Ok(server)
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    pub fn ask(&mut self, method: &str, params: &Value) -> Result<Value> {
        result_in(self.client.ask(method, params)?)
    }
}

/// So that an error is never timed as a call.
pub fn result_in(mut reply: Value) -> Result<Value> {
    ensure!(reply["result"].is_object(), "not a result: {reply}");
    Ok(reply["result"].take())
}
