//! Starts gateways, and watches commands without taking the gateway's word for anything.

mod client;
pub mod http;
mod witness;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::client::{Client, Era, error_text, script, stdout};
pub use self::witness::Witness;

pub const GATEWAY: &str = env!("CARGO_BIN_EXE_shellproof-gateway");
pub const TOKEN: &str = "the-token-that-may-use-every-server";
/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Cargo builds only this crate's binary for its tests, so the server may be missing or stale.
pub static SERVER: LazyLock<String> = LazyLock::new(|| {
    let build = escargot::CargoBuild::new().arg("--workspace").bin("shellproof-server");
    build.run().unwrap().path().display().to_string()
});

/// A config entry for a server with default settings.
pub fn local() -> Value {
    json!({"name": "local", "command": [*SERVER]})
}

/// A config entry for a shell script, in which `$0` is shellproof-server.
pub fn wrapped(script: &str) -> Value {
    json!({"name": "wrapped", "command": ["sh", "-c", script, *SERVER]})
}

/// A config entry for a server with these settings.
pub fn configured(settings: Value) -> Value {
    wrapped(&format!("echo '{settings}' >$$.json && exec \"$0\" --config $$.json"))
}

pub fn signal(pid: i32, signal: Signal) {
    kill(Pid::from_raw(pid), signal).unwrap();
}

/// A gateway that has not started yet, and the folder that it will run in.
pub struct Setup {
    pub command: Command,
    folder: TempDir,
}

impl Setup {
    pub fn new(config: Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(GATEWAY);
        command.args(["--listen", "127.0.0.1:0", "--config", "gateway.json"]);
        command.current_dir(&folder).env("SHELLPROOF_TOKEN", TOKEN).stdin(Stdio::null());
        Self { command, folder }.file("gateway.json", &config.to_string())
    }

    pub fn file(self, name: &str, text: &str) -> Self {
        std::fs::write(self.folder.path().join(name), text).unwrap();
        self
    }

    pub fn start(self) -> Gateway {
        let (mut gateway, stderr) = self.start_with_unread_stderr();
        let (lines, log) = mpsc::channel();
        std::thread::spawn(move || {
            stderr.lines().map_while(Result::ok).try_for_each(|line| lines.send(line))
        });
        gateway.log = Some(log);
        gateway
    }

    pub fn start_with_unread_stderr(mut self) -> (Gateway, BufReader<ChildStderr>) {
        let mut process = self.command.stderr(Stdio::piped()).spawn().unwrap();
        let (mut stderr, mut line) =
            (BufReader::new(process.stderr.take().unwrap()), String::new());
        stderr.read_line(&mut line).unwrap();
        let (_, url) = line.trim().split_once("listening on http://").expect(&line);
        let address = url.strip_suffix("/mcp").unwrap().into();
        (Gateway { address, process, folder: self.folder, log: None }, stderr)
    }
}

pub struct Gateway {
    pub address: String,
    process: Child,
    folder: TempDir,
    log: Option<Receiver<String>>,
}

impl Gateway {
    /// The servers get the ids 1, 2 and so on.
    pub fn with(servers: impl IntoIterator<Item = Value>) -> Self {
        let servers: serde_json::Map<_, _> = (1..).map(|id| format!("{id}")).zip(servers).collect();
        Setup::new(json!({"servers": servers, "audit_log": "audit.jsonl"})).start()
    }

    pub fn client(&self, era: Era) -> Client {
        Client::connect(&self.address, TOKEN, era)
    }

    pub fn pid(&self) -> i32 {
        self.process.id() as i32
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn audit(&self) -> Vec<Value> {
        self.read("audit.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn await_log(&self, text: &str) {
        let log = self.log.as_ref().unwrap();
        while !log.recv_timeout(PATIENCE).expect(text).contains(text) {}
    }

    /// The exit status, and the rest of the log.
    pub fn stop(&mut self, with: Signal) -> (ExitStatus, String) {
        signal(self.pid(), with);
        let status = self.process.wait().unwrap();
        (status, self.log.take().into_iter().flatten().collect::<Vec<_>>().join("\n"))
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            self.stop(Signal::SIGTERM);
        }
    }
}
