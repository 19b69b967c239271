//! Runs one command to its end: feeds its input, drains its output, and sweeps up after it.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::fcntl::{AtFlags, FcntlArg, OFlag, fcntl};
use nix::sys::stat::fstatat;
use nix::unistd::{AccessFlags, faccessat};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::capture::Capture;
use crate::process::{Engine, Exit, Launch, Session, pipe};

const READ_SIZE: usize = 64 * 1024;
/// The most that a pipe holds without privileges. More than this after the sweep comes from a
/// detached process.
const LAST_DRAIN: usize = 1024 * 1024;
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub type Environment = BTreeMap<OsString, OsString>;

pub struct Command<'a> {
    pub argv: &'a [String],
    pub env: &'a Environment,
    pub directory: BorrowedFd<'a>,
    pub stdin: &'a [u8],
}

pub struct Finished {
    /// Absent only when the leader could not be killed.
    pub exit: Option<Exit>,
    pub timed_out: bool,
    pub duration: Duration,
    pub background_killed: usize,
    pub stdout: Capture,
    pub stderr: Capture,
}

impl Finished {
    pub fn nothing(cap: usize) -> Self {
        let (stdout, stderr) = (Capture::new(cap), Capture::new(cap));
        let duration = Duration::ZERO;
        Self { exit: None, timed_out: false, duration, background_killed: 0, stdout, stderr }
    }
}

/// Runs `command` until its leader exits, `timeout` passes or `cancelled` fires. Completion is
/// never EOF: a background job may hold the pipes, and a command may close them early.
pub async fn run(
    engine: &Arc<Engine>,
    command: Command<'_>,
    timeout: Duration,
    cap: usize,
    cancelled: impl Future<Output = ()>,
) -> io::Result<Finished> {
    let started = Instant::now();
    let Started { mut session, stdin, stdout, stderr } = start(engine, &command)?;
    let mut finished = Finished::nothing(cap);

    let lifetime = async {
        finished.timed_out = tokio::select! {
            biased;
            _ = session.exited() => false,
            () = cancelled => false,
            () = tokio::time::sleep(timeout) => session.exit().is_none(),
        };
        finished.duration = started.elapsed();
        finished.background_killed = session.sweep().await;
        finished.exit = session.exit();
    };
    let streams = async {
        tokio::join!(
            feed(stdin, command.stdin),
            stdout.pump(|bytes| finished.stdout.push(bytes)),
            stderr.pump(|bytes| finished.stderr.push(bytes)),
        );
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = lifetime => {}
        () = streams => {}
    }
    stdout.drain(&mut finished.stdout);
    stderr.drain(&mut finished.stderr);
    tokio::spawn(async move {
        // The reply goes first: reaping and closing are slow, and nobody waits for them.
        tokio::task::yield_now().await;
        drop(session);
        tokio::join!(stdout.discard(), stderr.discard());
    });
    Ok(finished)
}

pub struct Started {
    pub session: Session,
    stdin: Option<Sender>,
    pub stdout: Output,
    pub stderr: Output,
}

pub fn start(engine: &Arc<Engine>, command: &Command) -> io::Result<Started> {
    let argv: Vec<CString> =
        command.argv.iter().map(|word| CString::new(word.as_str())).collect::<Result<_, _>>()?;
    let entry = |(name, value): (&OsString, &OsString)| {
        CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())
    };
    let env: Vec<CString> = command.env.iter().map(entry).collect::<Result<_, _>>()?;
    let program = find_program(command)?;
    let (their_stdin, stdin) = if command.stdin.is_empty() {
        (None, None)
    } else {
        let (reader, writer) = pipe()?;
        (Some(reader), Some(Sender::from_owned_fd(writer)?))
    };
    let ((stdout, their_stdout), (stderr, their_stderr)) = (pipe()?, pipe()?);
    let their_stdin = their_stdin.as_ref().map_or(engine.null.as_fd(), AsFd::as_fd);
    let session = engine.spawn(Launch {
        program: &program,
        argv: &argv,
        env: &env,
        directory: command.directory,
        stdio: [their_stdin, their_stdout.as_fd(), their_stderr.as_fd()],
    })?;
    Ok(Started { session, stdin, stdout: Output::new(stdout)?, stderr: Output::new(stderr)? })
}

/// Searches the command's own PATH, where `posix_spawnp` would search the server's.
fn find_program(command: &Command) -> io::Result<CString> {
    let (name, directory) = (command.argv[0].as_str(), command.directory);
    if name.contains('/') {
        return Ok(CString::new(name)?);
    }
    let path =
        command.env.get(OsStr::new("PATH")).map_or(DEFAULT_PATH.as_ref(), OsString::as_os_str);
    let mut error = io::Error::new(io::ErrorKind::NotFound, "program not found on PATH");
    for candidate in std::env::split_paths(path).map(|folder| folder.join(name)) {
        let stat = fstatat(directory, &candidate, AtFlags::empty());
        if stat.is_ok_and(|stat| stat.st_mode & libc::S_IFMT == libc::S_IFREG) {
            match faccessat(directory, &candidate, AccessFlags::X_OK, AtFlags::empty()) {
                Ok(()) => return Ok(CString::new(candidate.as_os_str().as_bytes())?),
                Err(denied) => error = denied.into(),
            }
        }
    }
    Err(error)
}

async fn feed(stdin: Option<Sender>, bytes: &[u8]) {
    if let Some(mut stdin) = stdin {
        // A command is free to leave its input unread.
        let _ = stdin.write_all(bytes).await;
    }
}

/// Our end of a command's stdout or stderr.
pub struct Output(Receiver);

impl Output {
    fn new(fd: OwnedFd) -> io::Result<Self> {
        fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Receiver::from_owned_fd_unchecked(fd).map(Self)
    }

    /// Hands the next bytes to `sink`, or returns false at EOF.
    pub async fn next(&self, mut sink: impl FnMut(&[u8])) -> bool {
        // Unlike `readable`, this gives way to other tasks during a flood.
        while std::future::poll_fn(|cx| self.0.poll_read_ready(cx)).await.is_ok() {
            match self.0.try_io(|| self.read(&mut sink)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return read.is_ok_and(|length| length > 0),
            }
        }
        false
    }

    async fn pump(&self, mut sink: impl FnMut(&[u8])) {
        while self.next(&mut sink).await {}
    }

    /// One buffer serves all calls, so that a waiting call costs no memory.
    fn read(&self, mut sink: impl FnMut(&[u8])) -> io::Result<usize> {
        thread_local!(static BUFFER: std::cell::RefCell<Vec<u8>> = vec![0; READ_SIZE].into());
        BUFFER.with_borrow_mut(|buffer| {
            Ok(nix::unistd::read(&self.0, buffer).inspect(|length| sink(&buffer[..*length]))?)
        })
    }

    /// Takes what the pipe still holds.
    fn drain(&self, capture: &mut Capture) {
        let mut drained = 0;
        while drained <= LAST_DRAIN
            && let Ok(length @ 1..) = self.read(|bytes| capture.push(bytes))
        {
            drained += length;
        }
    }

    /// A detached process may still hold the pipe. Closing it would kill that process with
    /// SIGPIPE, and not reading would block it.
    async fn discard(self) {
        while self.next(|_| ()).await {
            tokio::task::yield_now().await;
        }
    }
}
