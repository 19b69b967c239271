//! A server in a scratch folder, and ways to wait for what it and its commands do.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_shellproof-server");
/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self::below(&std::env::temp_dir())
    }

    pub fn below(parent: &Path) -> Self {
        let parent = parent.canonicalize().unwrap();
        Self(tempfile::Builder::new().prefix("shellproof-").tempdir_in(parent).unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// `program`, set up to run here with a known environment and three pipes.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path()).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("HOME", self.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn configured(&self, config: impl AsRef<[u8]>) -> Command {
        fs::write(self.join("config.yaml"), config).unwrap();
        let mut command = self.command(BINARY);
        command.args(["--config", "config.yaml"]);
        command
    }

    /// A server that has completed the handshake.
    pub fn serve(&self, config: impl AsRef<[u8]>) -> Server {
        Server::start(&mut self.configured(config))
    }

    /// As `command`, for a user whom a process limit binds: root is exempt.
    pub fn unprivileged(&self, program: &str) -> Command {
        const NOBODY: u32 = 65534;
        let mut command = self.command(program);
        if nix::unistd::geteuid().is_root() {
            fs::set_permissions(self.path(), fs::Permissions::from_mode(0o755)).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Another user may not be able to reach the build folder.
    pub fn copy_of_server(&self) -> String {
        let copy = self.join("server").display().to_string();
        assert!(Command::new("install").args([BINARY, &copy]).status().unwrap().success());
        copy
    }

    pub fn fifo(&self, name: &str) -> Fifo {
        mkfifo(&self.join(name), Mode::S_IRWXU).unwrap();
        self.existing_fifo(name)
    }

    pub fn existing_fifo(&self, name: &str) -> Fifo {
        Fifo(self.join(name))
    }

    /// The processes that were started here and still run.
    pub fn running(&self) -> Vec<Pid> {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        let inside = entries.filter(|entry| {
            fs::read_link(entry.path().join("cwd")).is_ok_and(|directory| directory == self.path())
        });
        let ids = inside.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        ids.map(Pid::from_raw).collect()
    }

    /// Makes `text` the same on every run.
    pub fn redact(&self, text: &str) -> String {
        text.replace(self.path().to_str().unwrap(), "[scratch]")
    }
}

/// A command that reads it runs until the test lets go.
pub struct Fifo(PathBuf);

impl Fifo {
    /// Both ends: any number of commands can open it at once, and see EOF when this is dropped.
    pub fn hold(&self) -> File {
        File::options().read(true).write(true).open(&self.0).unwrap()
    }

    /// Waits until a command has opened it.
    pub fn reader(&self) -> Reader {
        let (path, (sender, opened)) = (self.0.clone(), mpsc::channel());
        thread::spawn(move || sender.send(File::options().write(true).open(path).unwrap()));
        Reader(opened.recv_timeout(PATIENCE).expect("a command opens the FIFO"))
    }
}

/// Dropping it lets the command finish.
pub struct Reader(File);

impl Reader {
    pub fn is_gone_within(&self, limit: Duration) -> bool {
        let mut closed = [PollFd::new(self.0.as_fd(), PollFlags::empty())];
        loop {
            match poll(&mut closed, PollTimeout::try_from(limit).unwrap()) {
                Err(nix::Error::EINTR) => {}
                ready => return ready.unwrap() == 1,
            }
        }
    }
}

pub struct Server {
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
    log: String,
    last_id: u64,
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let mut server = Self::launch(command);
        server.initialize();
        server
    }

    /// Starts it and sends nothing.
    pub fn launch(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (stdout, stderr) = (lines(child.stdout.take()), lines(child.stderr.take()));
        Self { child, stdout, stderr, log: String::new(), last_id: 0 }
    }

    pub fn initialize(&mut self) -> Value {
        self.initialize_as("2025-11-25")
    }

    pub fn initialize_as(&mut self, version: &str) -> Value {
        let client = json!({"name": "test", "version": "0"});
        let hello = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": client});
        let reply = self.request("initialize", hello);
        self.notify("notifications/initialized", json!({}));
        reply
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn write(&mut self, line: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Returns the request's id without waiting for its reply.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.write(
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string(),
        );
        id
    }

    pub fn send_shell(&mut self, command: &str) -> u64 {
        self.send("tools/call", json!({"name": "run_command", "arguments": {"command": command}}))
    }

    pub fn next_line(&mut self) -> String {
        self.stdout.recv_timeout(PATIENCE).expect("a message")
    }

    pub fn next(&mut self) -> Value {
        serde_json::from_str(&self.next_line()).unwrap()
    }

    /// The next message, which must be the reply to `id`.
    pub fn reply(&mut self, id: u64) -> Value {
        let reply = self.next();
        assert_eq!(reply["id"], id, "{reply}");
        reply
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.reply(id)
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))["result"].take()
    }

    /// The structured result of a call that must have run.
    #[track_caller]
    pub fn run(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.call(tool, arguments);
        assert_eq!(result["isError"], false, "{result}");
        result["structuredContent"].take()
    }

    /// The stdout of a command line that must succeed.
    #[track_caller]
    pub fn shell(&mut self, command: &str) -> String {
        let result = self.run("run_command", json!({"command": command}));
        assert_eq!(result["exit_code"], 0, "{result}");
        result["stdout"].as_str().unwrap().into()
    }

    /// The text half of a call that must have run.
    #[track_caller]
    pub fn text(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert_eq!(result["isError"], false, "{result}");
        result["content"][0]["text"].as_str().unwrap().into()
    }

    /// The id of a command that is left running.
    #[track_caller]
    pub fn start_job(&mut self, command: &str) -> Value {
        let arguments = json!({"command": command, "wait": "0s", "timeout": "300s"});
        let mut result = self.run("run_command", arguments);
        assert_eq!(result["running"], true, "{result}");
        result["job"].take()
    }

    /// The message of a call that must be an error.
    #[track_caller]
    pub fn refusal(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert_eq!(result["isError"], true, "{result}");
        result["content"][0]["text"].as_str().unwrap().into()
    }

    /// Waits for the next line of stderr that holds `text`.
    pub fn logged(&mut self, text: &str) -> String {
        loop {
            let line = self.stderr.recv_timeout(PATIENCE);
            let line = line.unwrap_or_else(|_| panic!("no {text:?} in:\n{}", self.log));
            self.log += &format!("{line}\n");
            if line.contains(text) {
                return line;
            }
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn set_limit(&self, mut prlimit: Command, resource: &str, soft: u64) {
        prlimit.args([format!("--pid={}", self.pid()), format!("--{resource}={soft}:")]);
        assert!(prlimit.status().unwrap().success());
    }

    /// The most that it has held in memory, less its code, which is large when unoptimised.
    pub fn peak_mib(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kib = |field: &str| -> usize {
            let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
            value.trim_end_matches("kB").trim().parse().unwrap()
        };
        let code = if cfg!(debug_assertions) { kib("RssFile:") } else { 0 };
        kib("VmHWM:").saturating_sub(code) / 1024
    }

    pub fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    /// Closes stdin and waits for the exit.
    pub fn close(mut self) -> Ended {
        drop(self.child.stdin.take());
        self.ended()
    }

    pub fn ended(mut self) -> Ended {
        let unread = rest(&self.stdout);
        let log = std::mem::take(&mut self.log) + &rest(&self.stderr).join("\n");
        Ended { status: self.child.wait().unwrap(), unread, log }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        while self.stdout.recv_timeout(PATIENCE).is_ok() {}
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Ended {
    pub status: ExitStatus,
    /// Messages that the test had not read.
    pub unread: Vec<String>,
    pub log: String,
}

fn lines(stream: Option<impl Read + Send + 'static>) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    if let Some(stream) = stream {
        let mut read = BufReader::new(stream).lines().map_while(Result::ok);
        thread::spawn(move || read.try_for_each(|line| sender.send(line)));
    }
    lines
}

fn rest(lines: &Receiver<String>) -> Vec<String> {
    let next = || match lines.recv_timeout(PATIENCE) {
        Err(RecvTimeoutError::Timeout) => panic!("the server did not exit"),
        line => line.ok(),
    };
    std::iter::from_fn(next).collect()
}

/// For cases that mostly wait.
pub trait AtOnce: IntoIterator<Item: Send> + Sized {
    fn at_once(self, test: impl Fn(Self::Item) + Sync) {
        let test = &test;
        thread::scope(|scope| {
            self.into_iter().for_each(|case| _ = scope.spawn(move || test(case)))
        });
    }
}

impl<T: Send, const N: usize> AtOnce for [T; N] {}

/// Waits for a change that sends no event, and says whether it came.
pub fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(2));
    }
    true
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}
