//! What a probe process and the witness say to each other.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub const SOCKET_NAME: &str = "witness";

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
    /// A long write is still getting through.
    Writing,
    Pong,
    Stdin(Digest),
    /// It is about to use this standard descriptor, which is set not to block.
    Nonblocking(i32),
    /// A system call failed, perhaps because the machine has run out of something.
    Trouble {
        errno: i32,
    },
    /// It is about to end by itself. EOF without this means that it was killed.
    Goodbye,
}

impl Event {
    pub(crate) fn trouble(error: &std::io::Error) -> Self {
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
    /// Closed, or open for writing alone.
    pub stdin_is_unreadable: bool,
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
