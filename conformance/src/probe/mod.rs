//! The probe: this binary under another name, run by the server as its command.
//!
//! It acts out a script that one plain argument names, so checks need no shell, pass
//! allow-lists, and put no marker in a command line that the server may echo.

mod act;
mod link;
pub mod pattern;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::act::main;
use self::pattern::Pattern;

pub const PROBE_NAME: &str = "shellproof-probe";
pub const SOCKET_NAME: &str = "witness";
/// The name of the process that the server starts.
pub const LEADER: &str = "leader";

#[derive(Deserialize, Serialize)]
pub struct Script {
    pub lifetime: Duration,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];

    pub fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

impl std::fmt::Display for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["stdout", "stderr"][*self as usize])
    }
}

/// Snapshot fixtures spell these in YAML, so the names are a file format.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Stdout(String),
    Stderr(String),
    Bytes(Stream, Vec<u8>),
    /// Writes a text so that the server's reads end at these byte offsets: it waits there until
    /// all has been read, for at most this long.
    Pieces(Stream, String, Vec<usize>, Duration),
    Flood(Stream, Pattern),
    /// Writes a pattern this many times.
    Deluge(Stream, Pattern, usize),
    /// Writes to stdout at this interval until it is killed.
    Chatter(Duration),
    /// From here on a failed write ends the process, as SIGPIPE would.
    StrictWrites,
    /// Reads stdin to its end, and tells the witness.
    ReadStdin,
    /// Tells the witness what the first read of stdin gives.
    PeekStdin,
    /// Copies stdin to stdout.
    EchoStdin,
    /// Points the three standard streams at `/dev/null`.
    Silence,
    /// Waits until the harness lets it go on.
    Hold,
    Sleep(Duration),
    Stop,
    Ignore(i32),
    /// Handles SIGTERM by exiting with 0. To the witness that is a kill.
    ExitOnTerm,
    Setsid,
    NewGroup,
    /// Sends SIGTERM to its own process group, like `kill 0`.
    KillGroup,
    Fork(String, Vec<Step>),
    /// Forks twice, so that the process has lost its parent.
    Orphan(String, Vec<Step>),
    /// Forks a child that works this long, never blocking, before it calls `setsid`.
    ForkDetaching(String, Duration),
    /// Forks this many children, at this interval.
    Swarm(usize, Duration),
    /// Runs a program with extra variables, and waits for it.
    Run(Vec<String>, BTreeMap<String, String>),
    Signal(i32),
    Exit(u8),
    /// Exits with the value that came with the end of the last `Hold`.
    ExitAsTold,
}

impl Step {
    /// A child that acts out `steps` and then holds.
    pub fn child(name: &str, steps: impl IntoIterator<Item = Step>) -> Self {
        Self::Fork(name.into(), steps.into_iter().chain([Self::Hold]).collect())
    }

    /// Like `child`, but it lets go of the command's output, as `job >/dev/null 2>&1 &` does.
    pub fn job(name: &str, steps: impl IntoIterator<Item = Step>) -> Self {
        Self::child(name, [Self::Silence].into_iter().chain(steps))
    }
}

/// The processes of a script that come to rest, and so report that they are ready.
pub fn resting(name: &str, steps: &[Step]) -> Vec<String> {
    let rests = steps.iter().any(|step| matches!(step, Step::Hold | Step::Stop | Step::Chatter(_)));
    let below = steps.iter().flat_map(|step| match step {
        Step::Fork(name, steps) | Step::Orphan(name, steps) => resting(name, steps),
        _ => Vec::new(),
    });
    rests.then(|| name.to_owned()).into_iter().chain(below).collect()
}

/// What a probe process tells the witness, one JSON line each.
#[derive(Deserialize, Serialize)]
pub enum Event {
    Hello {
        script: String,
        name: String,
        /// As it knows itself.
        pid: u32,
        facts: Option<Facts>,
    },
    Resting,
    Pong,
    Stdin(Digest),
    /// A system call failed, perhaps because the machine has run out of something.
    Trouble {
        errno: i32,
    },
    /// It is about to end by itself. EOF without this means that it was killed.
    Goodbye,
}

impl Event {
    fn trouble(error: &std::io::Error) -> Self {
        Self::Trouble { errno: error.raw_os_error().unwrap_or_default() }
    }
}

/// What the witness tells a probe: one of these bytes, then a value.
pub mod order {
    pub const WELCOME: u8 = b'w';
    pub const PING: u8 = b'p';
    pub const GO_ON: u8 = b'g';
}

/// How the leader found itself started.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Facts {
    /// The arguments after the script's name.
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub directory: PathBuf,
    pub terminals: Vec<String>,
    pub opens_tty: bool,
    pub leads_group: bool,
    pub disturbed_signals: Vec<String>,
    pub extra_descriptors: Vec<String>,
    pub stdin_identity: Option<(u64, u64)>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Digest {
    pub length: usize,
    hash: u64,
    pub start: String,
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        let mut hasher = std::hash::DefaultHasher::new();
        std::hash::Hasher::write(&mut hasher, bytes);
        let start = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]).into_owned();
        Self { length: bytes.len(), hash: std::hash::Hasher::finish(&hasher), start }
    }
}

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let rest = if self.length > self.start.len() { " and so on" } else { "" };
        write!(f, "{} bytes: {:?}{rest}", self.length, self.start)
    }
}
