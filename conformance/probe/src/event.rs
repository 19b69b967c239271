//! What a probe process and the witness say to each other.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::wire::wire;

pub const SOCKET_NAME: &str = "witness";
/// A named pipe, for a process that may use no socket. It writes a random number there, and the
/// witness makes it two pipes of its own.
pub const DOOR_NAME: &str = ".witness";

/// The pipe to the witness, and the one from it.
pub fn pipe_names(number: u64) -> [String; 2] {
    ["up", "down"].map(|way| format!("{DOOR_NAME}-{number:x}-{way}"))
}

/// What a probe process tells the witness.
pub enum Event {
    /// The names of its script and of itself, its id as it knows that, and a leader's facts.
    Hello(String, String, u32, Option<Box<Facts>>),
    Resting,
    /// A long write is still getting through.
    Writing,
    Pong,
    Stdin(Digest),
    /// It is about to use this standard descriptor, which is set not to block.
    Nonblocking(i32),
    /// A system call failed, perhaps because the machine has run out of something.
    Trouble(i32),
    /// From now on it ignores SIGTERM.
    Stubborn,
    /// It has left its parent's process group, but not the session.
    Regrouped,
    /// It is about to end by itself. EOF without this means that it was killed.
    Goodbye,
}
wire! {
    Event is Hello(script, name, pid, facts), Resting, Writing, Pong, Stdin(digest),
    Nonblocking(fd), Trouble(errno), Stubborn, Regrouped, Goodbye
}

impl Event {
    pub(crate) fn trouble(error: &std::io::Error) -> Self {
        Self::Trouble(error.raw_os_error().unwrap_or_default())
    }
}

/// What the witness tells a probe: one of these bytes, then a value.
pub mod order {
    pub const WELCOME: u8 = b'w';
    pub const PING: u8 = b'p';
    pub const GO_ON: u8 = b'g';
    /// Tells a hang-up from a link that was lost.
    pub const LEAVE: u8 = b'l';
}

/// How the leader found itself started.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The arguments after the script's name.
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub directory: PathBuf,
    pub terminals: Vec<String>,
    pub opens_tty: bool,
    pub leads_group: bool,
    pub blocked_signals: Vec<i32>,
    pub ignored_signals: Vec<i32>,
    pub extra_descriptors: Vec<String>,
    /// Closed, or open for writing alone.
    pub stdin_is_unreadable: bool,
    pub stdin_identity: Option<(u64, u64)>,
}
wire! {
    Facts has args, env, directory, terminals, opens_tty, leads_group, blocked_signals,
    ignored_signals, extra_descriptors, stdin_is_unreadable, stdin_identity
}

#[derive(Clone, Debug, PartialEq)]
pub struct Digest {
    pub length: usize,
    hash: u64,
    pub start: String,
}
wire! { Digest has length, hash, start }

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
