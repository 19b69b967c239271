//! A server in a scratch folder, and a witness of its commands' lives.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_shellproof-server");
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub type Test = (&'static str, fn());

macro_rules! tests {
    ($($name:ident),* $(,)?) => {
        pub const TESTS: &[Test] = &[$((stringify!($name), $name)),*];
    };
}
pub(crate) use tests;

pub fn actor() -> String {
    std::env::current_exe().unwrap().display().to_string()
}

/// The arguments of `exec` that run the actor.
pub fn acting(words: &[&str]) -> Value {
    json!({"cmd": actor(), "args": ([&["act"], words].concat())})
}

/// The same as a line for cmd.
pub fn line(words: &str) -> String {
    format!("\"{}\" act {words}", actor())
}

pub fn with(mut arguments: Value, name: &str, value: Value) -> Value {
    arguments[name] = value;
    arguments
}

pub struct Server {
    pub child: Child,
    replies: Receiver<Value>,
    last_id: u64,
    pub folder: TempDir,
}

impl Server {
    /// With cmd, which is the shell that every machine has.
    pub fn usual() -> Self {
        Self::start(json!({"connect": {"shell": "cmd"}}), |_| ())
    }

    pub fn start(config: Value, prepare: impl FnOnce(&mut Command)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        let mut command = Command::new(std::path::absolute(BINARY).unwrap());
        command.args(["--config", "config.json"]).current_dir(&folder).env("RUST_LOG", "off");
        prepare(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let mut child = command.spawn().unwrap();
        let (lines, (sender, replies)) = (child.stdout.take().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let mut lines = BufReader::new(lines).lines().map_while(Result::ok);
            lines.try_for_each(|line| sender.send(line.parse::<Value>().unwrap()))
        });
        let mut server = Self { child, replies, last_id: 0, folder };
        let client = json!({"name": "test", "version": "1"});
        let opening =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        server.ask("initialize", opening);
        server.write(json!({"method": "notifications/initialized"}));
        server
    }

    pub fn write(&mut self, message: Value) {
        let stdin = self.child.stdin.as_mut().unwrap();
        writeln!(stdin, "{}", with(message, "jsonrpc", "2.0".into())).unwrap();
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params);
        self.result()
    }

    pub fn send(&mut self, tool: &str, arguments: Value) -> u64 {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The fields of the last call's result, or else all of it.
    pub fn result(&mut self) -> Value {
        let reply = self.replies.recv_timeout(PATIENCE).expect("a reply");
        assert_eq!(reply["id"], self.last_id, "{reply}");
        reply["result"].get("structuredContent").unwrap_or(&reply["result"]).clone()
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.send(tool, arguments);
        self.result()
    }

    #[track_caller]
    pub fn stdout_of(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert_eq!(result["exit_code"], 0, "{result}");
        result["stdout"].as_str().unwrap().into()
    }

    fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Witness {
    pub address: String,
    callers: Receiver<TcpStream>,
}

/// A process that holds.
pub struct Held {
    link: TcpStream,
    pub pid: u32,
}

impl Witness {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, (sender, callers)) = (listener.local_addr().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            listener.incoming().flatten().try_for_each(|it| sender.send(it))
        });
        Self { address: address.to_string(), callers }
    }

    pub fn next(&self) -> Held {
        let mut link = self.callers.recv_timeout(PATIENCE).expect("a command starts");
        link.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut pid = [0; 4];
        link.read_exact(&mut pid).unwrap();
        Held { link, pid: u32::from_le_bytes(pid) }
    }

    pub fn family(&self) -> [Held; 2] {
        [self.next(), self.next()]
    }
}

impl Held {
    pub fn exit_with(&mut self, code: u8) {
        self.link.write_all(&[code]).unwrap();
    }

    #[track_caller]
    pub fn ends(mut self) {
        let read = self.link.read(&mut [0]).map_err(|error| error.kind());
        let is_closed = [Ok(0), Err(ErrorKind::ConnectionReset), Err(ErrorKind::ConnectionAborted)];
        assert!(is_closed.contains(&read), "process {} lives on: {read:?}", self.pid);
    }
}
