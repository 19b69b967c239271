//! Starts the server under test in a session of its own, and ends that session.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use nix::fcntl::OFlag;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::bell::{Bell, lock};
use crate::{processes, sys, timing};

const STDERR_KEPT: usize = 128 << 10;

/// What the server finds on its stdin and stdout.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Plumbing {
    #[default]
    Pipes,
    /// As Node hosts provide them.
    Sockets,
    /// Pipes, and a controlling terminal besides.
    Terminal,
}

pub struct Pipes {
    pub stdin: File,
    pub stdout: File,
}

pub struct Launched {
    child: Child,
    pub started: Instant,
    exit: Arc<OnceLock<(ExitStatus, Instant)>>,
    stderr: Arc<Mutex<Vec<u8>>>,
    bell: Bell,
    _terminal: Option<nix::pty::PtyMaster>,
    unused_stdin: Option<File>,
}

impl Launched {
    pub fn start(
        argv: &[String],
        env: &[(String, String)],
        plumbing: Plumbing,
        bell: &Bell,
    ) -> io::Result<(Self, Pipes)> {
        let channel = || -> io::Result<(OwnedFd, OwnedFd)> {
            match plumbing {
                Plumbing::Sockets => UnixStream::pair().map(|(a, b)| (a.into(), b.into())),
                _ => io::pipe().map(|(reader, writer)| (reader.into(), writer.into())),
            }
        };
        let ((their_stdin, stdin), (stdout, their_stdout)) = (channel()?, channel()?);
        let (log, their_stderr) = channel()?;
        let terminal = (plumbing == Plumbing::Terminal).then(open_terminal).transpose()?;
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).envs(env.iter().cloned());
        command.stdin(their_stdin).stdout(their_stdout).stderr(their_stderr);
        sys::isolate(&mut command, terminal.as_ref().map(|(_, theirs)| theirs.as_raw_fd()));
        let launched = Self {
            started: Instant::now(),
            child: processes::spawn(&mut command)?,
            exit: Arc::default(),
            stderr: Arc::default(),
            bell: bell.clone(),
            _terminal: terminal.map(|(ours, _)| ours),
            unused_stdin: None,
        };
        let (pid, exit, ring) = (launched.pid(), launched.exit.clone(), bell.clone());
        std::thread::Builder::new().spawn(move || {
            exit.get_or_init(|| (sys::await_exit(pid), Instant::now()));
            ring.ring();
        })?;
        launched.collect_as_log(log.into())?;
        Ok((launched, Pipes { stdin: stdin.into(), stdout: stdout.into() }))
    }

    /// For a server on HTTP: its stdin stays open, and its stdout is just more log.
    pub fn ignore(&mut self, pipes: Pipes) -> io::Result<()> {
        self.unused_stdin = Some(pipes.stdin);
        self.collect_as_log(pipes.stdout)
    }

    /// Keeps the end of what arrives on `stream` for the report.
    fn collect_as_log(&self, mut stream: File) -> io::Result<()> {
        let (kept, bell) = (self.stderr.clone(), self.bell.clone());
        let collect = move || {
            let mut block = [0; 8192];
            while let Ok(length @ 1..) = stream.read(&mut block) {
                let mut kept = lock(&kept);
                if kept.len() > 2 * STDERR_KEPT {
                    kept.drain(..STDERR_KEPT);
                }
                kept.extend_from_slice(&block[..length]);
                drop(kept);
                bell.ring();
            }
        };
        std::thread::Builder::new().spawn(collect).map(drop)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn exit(&self) -> Option<(ExitStatus, Instant)> {
        self.exit.get().copied()
    }

    /// Once the server has ended, with its last words.
    pub fn final_stderr(&self) -> String {
        // Each reader holds a reference until it sees EOF.
        let is_complete =
            || (self.exit().is_none() || Arc::strong_count(&self.stderr) == 1).then_some(());
        self.bell.within(timing::moment(), is_complete);
        self.stderr()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&lock(&self.stderr)).into_owned()
    }

    pub fn signal_group(&self, signal: Signal) {
        let _ = killpg(self.pid(), signal);
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        // SIGTERM first, which a wrapper such as `docker run` passes on.
        self.signal_group(Signal::SIGTERM);
        self.bell.within(timing::dismissal(), || self.exit());
        self.signal_group(Signal::SIGKILL);
        let session = self.pid();
        processes::kill_all(|| {
            processes::table().into_iter().filter(|p| p.session == session).collect()
        });
        processes::reap(&mut self.child);
    }
}

/// Both ends close on exec, so that no other check's server inherits them.
fn open_terminal() -> io::Result<(nix::pty::PtyMaster, OwnedFd)> {
    let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let ours = nix::pty::posix_openpt(flags)?;
    nix::pty::grantpt(&ours).and_then(|()| nix::pty::unlockpt(&ours))?;
    #[cfg(target_os = "linux")]
    let name: nix::Result<String> = nix::pty::ptsname_r(&ours);
    #[cfg(not(target_os = "linux"))]
    let name: nix::Result<String> = sys::terminal_name(&ours);
    Ok((ours, nix::fcntl::open(name?.as_str(), flags, nix::sys::stat::Mode::empty())?))
}
