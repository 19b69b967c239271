//! Starts the server under test in a session of its own, and ends that session.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Instant;

use nix::fcntl::OFlag;
use nix::unistd::Pid;

use super::keeper::{self, Keepers, News, Order, Start};
use crate::base::bell::Bell;
use crate::base::ends::Ends;
use crate::base::sync::{Valve, lock};
use crate::base::{clock, trouble};
use crate::contract::timing;
use crate::mcp::Pipes;

/// What the server finds on its stdin and stdout.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum StdioKind {
    #[default]
    Pipes,
    /// As Node hosts provide them.
    Sockets,
    /// Pipes, and a controlling terminal besides.
    Terminal,
    /// Pipes, and a descriptor that the host has leaked besides.
    Stray,
}

pub struct Launched {
    pid: Pid,
    /// Everything that this launch has started is below this process, and nothing else is.
    pub(super) keeper: Pid,
    orders: UnixStream,
    /// Hangs up once the server has been dismissed.
    dismissed: mpsc::Receiver<()>,
    pub started: Instant,
    exit: Arc<OnceLock<(ExitStatus, Instant)>>,
    stderr: Arc<Mutex<Ends>>,
    pub stderr_valve: Valve,
    bell: Bell,
    _terminal: Option<nix::pty::PtyMaster>,
    unused_stdin: Option<File>,
}

impl Launched {
    pub fn start(
        keepers: &Keepers,
        argv: &[String],
        env: &[(OsString, OsString)],
        kind: StdioKind,
        bell: &Bell,
    ) -> io::Result<(Self, Pipes)> {
        let channel = || -> io::Result<(OwnedFd, OwnedFd)> {
            match kind {
                StdioKind::Sockets => UnixStream::pair().map(|(a, b)| (a.into(), b.into())),
                _ => io::pipe().map(|(reader, writer)| (reader.into(), writer.into())),
            }
        };
        let (their_stdin, stdin) = channel()?;
        let (stdout, their_stdout) = channel()?;
        let (log, their_stderr) = channel()?;
        let terminal = (kind == StdioKind::Terminal).then(open_terminal).transpose()?;
        let (terminal, terminal_path) = terminal.unzip();
        let (keeper, orders) = keepers.start([their_stdin, their_stdout, their_stderr])?;
        let mut news = BufReader::new(orders.try_clone()?);
        let start = Start {
            argv: argv.to_vec(),
            env: env.to_vec(),
            terminal: terminal_path,
            leaks_descriptor: kind == StdioKind::Stray,
            time_scale: clock::scale(),
        };
        let Some(News::Ready) = keeper::receive(&mut news) else { return Err(keeper_lost()) };
        let started = Instant::now();
        keeper::send(&orders, &Order::Start(start))?;
        let pid = match keeper::receive(&mut news) {
            Some(News::Started { pid }) => Pid::from_raw(pid),
            Some(News::CannotStart { errno }) => return Err(io::Error::from_raw_os_error(errno)),
            _ => return Err(keeper_lost()),
        };
        let (is_kept, dismissed) = mpsc::channel();
        let launched = Self {
            pid,
            keeper,
            orders,
            dismissed,
            started,
            exit: Arc::default(),
            stderr: Arc::default(),
            stderr_valve: Valve::default(),
            bell: bell.clone(),
            _terminal: terminal,
            unused_stdin: None,
        };
        let exit = launched.exit.clone();
        let bell = bell.clone();
        trouble::spawn_thread(move || {
            let _is_kept = is_kept;
            loop {
                match keeper::receive(&mut news) {
                    Some(News::Exited { wait_status }) => {
                        exit.get_or_init(|| (ExitStatus::from_raw(wait_status), Instant::now()));
                        bell.ring();
                    }
                    Some(_) => return,
                    None => return drop(keeper_lost()),
                }
            }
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
        let kept = self.stderr.clone();
        let bell = self.bell.clone();
        let valve = self.stderr_valve.clone();
        let collect = move || {
            let mut block = [0; 8192];
            while let Ok(length @ 1..) = stream.read(&mut block) {
                lock(&kept).push(&block[..length]);
                bell.ring();
                valve.pass();
            }
        };
        trouble::spawn_thread(collect)
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub fn exit(&self) -> Option<(ExitStatus, Instant)> {
        self.exit.get().copied()
    }

    /// Once the server has ended, with its last words.
    pub fn stderr_excerpt(&self, limit: usize) -> String {
        // Each reader holds a reference until it sees EOF.
        let is_complete =
            || (self.exit().is_none() || Arc::strong_count(&self.stderr) == 1).then_some(());
        self.bell.within(timing::moment(), is_complete);
        lock(&self.stderr).excerpt(limit)
    }

    pub fn stderr(&self) -> String {
        lock(&self.stderr).text().into_owned()
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        let _ = keeper::send(&self.orders, &Order::Dismiss);
        let _ = self.dismissed.recv_timeout(timing::patience());
    }
}

fn keeper_lost() -> io::Error {
    let cause = format!("{}, which starts the server for shellproof, was killed", keeper::NAME);
    trouble::note(&cause);
    io::Error::other(cause)
}

/// Our end, which closes on exec, and the path of the other.
fn open_terminal() -> io::Result<(nix::pty::PtyMaster, String)> {
    let ours = nix::pty::posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
    nix::pty::grantpt(&ours).and_then(|()| nix::pty::unlockpt(&ours))?;
    #[cfg(target_os = "linux")]
    let path = nix::pty::ptsname_r(&ours)?;
    #[cfg(not(target_os = "linux"))]
    let path = crate::base::sys::terminal_name(&ours)?;
    Ok((ours, path))
}
