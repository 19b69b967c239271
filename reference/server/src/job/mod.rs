//! One command's life: start it, feed its input, drain its output, and sweep up after it.
//!
//! A tool call and a `before` command are each "start, then wait".

mod capture;
mod pipe;
mod program;
mod root;

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::Sender;

pub use self::capture::{Capture, Rendered};
use self::pipe::OutputPipe;
pub use self::root::Root;
use crate::process::{self, Engine, Exit, Launch, Session};

pub type Environment = BTreeMap<OsString, OsString>;

pub struct Command<'a> {
    pub argv: &'a [String],
    pub env: &'a Environment,
    pub directory: BorrowedFd<'a>,
    pub stdin: Vec<u8>,
    pub output: Destination,
}

#[derive(Clone, Copy)]
pub enum Destination {
    /// Each stream's head and tail are kept, for a reply of at most this many bytes.
    Capture(usize),
    /// The server's own stderr.
    Log,
}

pub struct Job {
    session: Session,
    started: Instant,
    input: Option<(Sender, Vec<u8>)>,
    /// stdout and stderr, unless the log has them.
    pipes: Option<[OutputPipe; 2]>,
    cap: usize,
}

#[derive(Default)]
pub struct Finished {
    pub cause: Cause,
    /// Absent only when the leader could not be killed.
    pub exit: Option<Exit>,
    pub duration: Duration,
    pub background_killed: usize,
    pub stdout: Capture,
    pub stderr: Capture,
}

/// What ended a job.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Cause {
    #[default]
    OwnExit,
    Timeout,
    Stop,
}

impl Job {
    pub fn start(engine: &Arc<Engine>, command: Command) -> io::Result<Self> {
        let started = Instant::now();
        let word = |word: &String| CString::new(word.as_str());
        let entry = |(name, value): (&OsString, &OsString)| {
            CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())
        };
        let argv: Vec<CString> = command.argv.iter().map(word).collect::<Result<_, _>>()?;
        let env: Vec<CString> = command.env.iter().map(entry).collect::<Result<_, _>>()?;
        let program = program::find(&command)?;

        let (their_stdin, input) = if command.stdin.is_empty() {
            (None, None)
        } else {
            let (reader, writer) = process::pipe()?;
            (Some(reader), Some((Sender::from_owned_fd(writer)?, command.stdin)))
        };
        let their_stdin = their_stdin.as_ref().map_or(engine.null.as_fd(), AsFd::as_fd);
        let (stdout, their_stdout) = process::pipe()?;
        let (stderr, their_stderr) = process::pipe()?;
        let session = engine.spawn(Launch {
            program: &program,
            argv: &argv,
            env: &env,
            directory: command.directory,
            stdio: [their_stdin, their_stdout.as_fd(), their_stderr.as_fd()],
        })?;

        let pipes = [OutputPipe::new(stdout)?, OutputPipe::new(stderr)?];
        let (pipes, cap) = match command.output {
            Destination::Capture(cap) => (Some(pipes), cap),
            Destination::Log => {
                for pipe in pipes {
                    tokio::spawn(pipe.forward_to_log());
                }
                (None, 0)
            }
        };
        Ok(Self { session, started, input, pipes, cap })
    }

    /// Waits until the leader exits, `timeout` passes or `stop` fires, and then sweeps.
    ///
    /// The end is never EOF: a background process may hold the pipes, and a command may close
    /// them early.
    pub async fn wait(self, timeout: Duration, stop: impl Future<Output = ()>) -> Finished {
        let Self { mut session, started, input, pipes, cap } = self;
        let mut finished =
            Finished { stdout: Capture::new(cap), stderr: Capture::new(cap), ..Default::default() };

        let life = async {
            finished.cause = tokio::select! {
                biased;
                _ = session.exited() => Cause::OwnExit,
                () = stop => Cause::Stop,
                () = tokio::time::sleep(timeout) => match session.exit() {
                    Some(_) => Cause::OwnExit,
                    None => Cause::Timeout,
                },
            };
            finished.duration = started.elapsed();
            finished.background_killed = session.sweep().await;
            finished.exit = session.exit();
        };
        let collect = async {
            if let Some([stdout, stderr]) = &pipes {
                tokio::join!(
                    stdout.pump(|bytes| finished.stdout.push(bytes)),
                    stderr.pump(|bytes| finished.stderr.push(bytes)),
                );
            }
        };
        let streams = async {
            tokio::join!(feed(input), collect);
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = life => {}
            () = streams => {}
        }

        if let Some([stdout, stderr]) = &pipes {
            stdout.drain(|bytes| finished.stdout.push(bytes));
            stderr.drain(|bytes| finished.stderr.push(bytes));
        }
        tokio::spawn(tidy_up(session, pipes));
        finished
    }
}

async fn feed(input: Option<(Sender, Vec<u8>)>) {
    if let Some((mut stdin, bytes)) = input {
        // A command is free to leave its input unread.
        let _ = stdin.write_all(&bytes).await;
    }
}

async fn tidy_up(session: Session, pipes: Option<[OutputPipe; 2]>) {
    // The reply goes first: reaping and closing are slow, and nobody waits for them.
    tokio::task::yield_now().await;
    drop(session);
    // A detached process may still hold a pipe. Closing it would kill that process with SIGPIPE,
    // and not reading would block it.
    if let Some([stdout, stderr]) = pipes {
        tokio::join!(stdout.discard(), stderr.discard());
    }
}
