//! What a probe can be told to do.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::pattern::Pattern;
use crate::wire::wire;

/// The name of the process that the server starts.
pub const LEADER: &str = "leader";

pub struct Script {
    pub lifetime: Duration,
    pub steps: Vec<Step>,
}
wire! { Script has lifetime, steps }

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(standalone), derive(serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Stream {
    Stdout,
    Stderr,
}
wire! { Stream is Stdout, Stderr }

impl Stream {
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];

    pub fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }

    pub(crate) fn descriptor(self) -> i32 {
        self as i32 + 1
    }
}

impl std::fmt::Display for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["stdout", "stderr"][*self as usize])
    }
}

/// Snapshot fixtures spell these in YAML, so the names are a file format.
#[derive(Clone, Debug)]
#[cfg_attr(not(standalone), derive(serde::Deserialize), serde(rename_all = "snake_case"))]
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
    /// Opens the stream anew as the shell's `>/dev/stdout` does, and writes there.
    ByPath(Stream, String),
    /// Has the pipe on stdout hold 1 MiB, where it is a pipe and the system allows that.
    WidenPipe,
    /// From here on a failed write ends the process, as SIGPIPE would.
    StrictWrites,
    /// Reads stdin to its end, and tells the witness.
    ReadStdin,
    /// Tells the witness what the first read of stdin gives.
    PeekStdin,
    /// Reads this many bytes of stdin, and tells the witness.
    TakeStdin(usize),
    /// Reads stdin for ever, and after each read tells the witness all that has come.
    Listen,
    /// Copies stdin to stdout.
    EchoStdin,
    /// Points the three standard streams at the null device.
    #[cfg_attr(not(standalone), serde(rename = "silence"))]
    LeaveStdio,
    /// Waits until the harness lets it go on.
    Hold,
    Sleep(Duration),
    /// Sends itself SIGSTOP.
    #[cfg_attr(not(standalone), serde(rename = "stop"))]
    Suspend,
    Ignore(i32),
    /// Handles SIGTERM by exiting with 0. To the witness that is a kill.
    ExitOnTerm,
    /// Rests until it catches SIGTERM, SIGINT or SIGHUP, and tells the witness of that as a rest.
    AwaitSignal,
    Setsid,
    NewGroup,
    /// Sends SIGTERM to its own process group, like `kill 0`.
    KillGroup,
    /// Starts a child, by running the probe again.
    Fork(String, Vec<Step>),
    /// The same through a parent that exits at once.
    Orphan(String, Vec<Step>),
    /// Starts a child that works this long, never blocking, before it calls `setsid`.
    ForkDetaching(String, Duration),
    /// Starts this many children, at this interval.
    Swarm(usize, Duration),
    /// Runs a program with extra variables, and waits for it.
    Run(Vec<String>, BTreeMap<String, String>),
    Signal(i32),
    Exit(u8),
    /// Exits with the value that came with the end of the last `Hold`.
    ExitAsTold,
    /// Sends itself SIGKILL if that value is this one.
    DieIfTold(u8),
}
wire! {
    Step is Stdout(text), Stderr(text), Bytes(stream, bytes), Pieces(stream, text, offsets, limit),
    Flood(stream, pattern), Deluge(stream, pattern, times), Chatter(interval), ByPath(stream, text),
    WidenPipe, StrictWrites, ReadStdin, PeekStdin, Listen, EchoStdin, LeaveStdio, Hold,
    Sleep(length), Suspend, Ignore(signal), ExitOnTerm, AwaitSignal, Setsid, NewGroup, KillGroup,
    Fork(name, steps), Orphan(name, steps), ForkDetaching(name, work), Swarm(count, interval),
    Run(argv, env), Signal(signal), Exit(code), ExitAsTold, TakeStdin(length), DieIfTold(value)
}

impl Step {
    /// The text that it, or a child of it, writes in so many words.
    pub fn texts(&self) -> Vec<std::borrow::Cow<'_, str>> {
        match self {
            Self::Stdout(text)
            | Self::Stderr(text)
            | Self::Pieces(_, text, ..)
            | Self::ByPath(_, text) => vec![text.into()],
            Self::Bytes(_, bytes) => vec![String::from_utf8_lossy(bytes)],
            Self::Fork(_, steps) | Self::Orphan(_, steps) => {
                steps.iter().flat_map(Self::texts).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether it, or a step of its child, means nothing without signals or `/dev`.
    pub fn needs_posix(&self) -> bool {
        use Step::*;
        match self {
            Fork(_, steps) | Orphan(_, steps) => steps.iter().any(Self::needs_posix),
            _ => matches!(self, Signal(_) | Suspend | AwaitSignal | KillGroup | ByPath(..)),
        }
    }

    /// Whether it starts a child that calls `setsid`.
    pub(crate) fn detaches(&self) -> bool {
        match self {
            Self::Fork(_, steps) | Self::Orphan(_, steps) => {
                steps.iter().any(|step| matches!(step, Self::Setsid))
            }
            _ => matches!(self, Self::ForkDetaching(..)),
        }
    }

    /// A child that acts out `steps` and then holds.
    pub fn child(name: &str, steps: impl IntoIterator<Item = Step>) -> Self {
        Self::Fork(name.into(), steps.into_iter().chain([Self::Hold]).collect())
    }

    /// Like `child`, but it lets go of the command's output, as `job >/dev/null 2>&1 &` does.
    pub fn job(name: &str, steps: impl IntoIterator<Item = Step>) -> Self {
        Self::child(name, [Self::LeaveStdio].into_iter().chain(steps))
    }
}

/// The processes of a script that come to rest, and so report that they are ready.
pub fn resting(name: &str, steps: &[Step]) -> Vec<String> {
    let rests = steps.iter().any(|step| {
        use Step::*;
        matches!(step, Hold | Suspend | Chatter(_) | Listen | AwaitSignal)
    });
    let below = steps.iter().flat_map(|step| match step {
        Step::Fork(name, steps) | Step::Orphan(name, steps) => resting(name, steps),
        _ => Vec::new(),
    });
    rests.then(|| name.to_owned()).into_iter().chain(below).collect()
}
