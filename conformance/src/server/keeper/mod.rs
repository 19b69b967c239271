//! A keeper: the process between the harness and one server that it launches.
//!
//! It adopts that server's orphans, so a process is ours exactly when it is below a keeper. It
//! ends them all when the harness hangs up, which the kernel does for a harness that is killed.

mod process;

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::process::main;
use crate::base::sync::lock;
use crate::base::sys;

/// Its `argv[0]`. Without our name in it, so that `pkill shellproof` leaves it to clean up.
pub const NAME: &str = "sp-keeper";
/// Where a keeper finds its socket. Its stdio is the server's.
const SOCKET: i32 = 3;
/// Where a server finds a leaked `/dev/null`: above all that a keeper uses for the spawn.
pub const STRAY: i32 = 41;

#[derive(Deserialize, Serialize)]
pub enum Order {
    Start(Start),
    /// Ends the server's session. What has left that session stays until the hang-up.
    Dismiss,
}

#[derive(Deserialize, Serialize)]
pub struct Start {
    pub argv: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
    /// The path of the server's controlling terminal.
    pub terminal: Option<String>,
    pub leaks_descriptor: bool,
    pub time_scale: f64,
}

#[derive(Deserialize, Serialize)]
pub enum News {
    Ready,
    Started { pid: i32 },
    CannotStart { errno: i32 },
    Exited { wait_status: i32 },
    Dismissed,
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())
}

pub fn receive<T: DeserializeOwned>(socket: &mut impl BufRead) -> Option<T> {
    let mut line = String::new();
    socket.read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}

/// The keepers of a run. They stay to its end, since one launch may start a daemon that serves all.
#[derive(Default)]
pub struct Keepers {
    running: Mutex<Vec<(Child, UnixStream)>>,
    any_started: AtomicBool,
}

impl Keepers {
    /// Returns the new keeper's id, and the socket to it.
    pub fn start(&self, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<(Pid, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        let hang_up = ours.try_clone()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg0(NAME).stdin(stdin).stdout(stdout).stderr(stderr);
        sys::isolate(&mut command);
        sys::pass_descriptor(&mut command, theirs.as_raw_fd(), SOCKET);
        let child = command.spawn()?;
        let pid = Pid::from_raw(child.id() as i32);
        let mut running = lock(&self.running);
        running.retain_mut(|(keeper, _)| matches!(keeper.try_wait(), Ok(None)));
        running.push((child, hang_up));
        self.any_started.store(true, SeqCst);
        Ok((pid, ours))
    }

    pub fn any_started(&self) -> bool {
        self.any_started.load(SeqCst)
    }
}

impl Drop for Keepers {
    fn drop(&mut self) {
        let mut running = lock(&self.running);
        for (keeper, socket) in running.iter() {
            let _ = socket.shutdown(Shutdown::Write);
            let _ = kill(Pid::from_raw(keeper.id() as i32), Signal::SIGCONT);
        }
        for (keeper, _) in running.iter_mut() {
            let _ = keeper.wait();
        }
    }
}
