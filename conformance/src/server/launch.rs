//! Starts the server under test in a session of its own, and ends that session.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Instant;

use shellproof_probe::reaper::{self, News, Order, Start};
use shellproof_probe::wire;

use super::Reapers;
use crate::base::ends::Ends;
use crate::base::notifier::Notifier;
use crate::base::os::{self, Pid, Socket, Terminal};
use crate::base::sync::{Valve, lock};
use crate::base::trouble;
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
    pub(super) reaper: Pid,
    orders: Socket,
    /// Hangs up once the server has been dismissed.
    dismissed: mpsc::Receiver<()>,
    pub started: Instant,
    exit: Arc<OnceLock<(ExitStatus, Instant)>>,
    stderr: Arc<Mutex<Ends>>,
    pub stderr_valve: Valve,
    notifier: Notifier,
    _terminal: Option<Terminal>,
    unused_stdin: Option<File>,
}

impl Launched {
    pub fn start(
        reapers: &Reapers,
        argv: &[String],
        env: &[(OsString, OsString)],
        kind: StdioKind,
        notifier: &Notifier,
    ) -> io::Result<(Self, Pipes)> {
        let channel = || os::channel(kind == StdioKind::Sockets);
        let (their_stdin, stdin) = channel()?;
        let (stdout, their_stdout) = channel()?;
        let (log, their_stderr) = channel()?;
        let terminal = (kind == StdioKind::Terminal).then(Terminal::open).transpose()?;
        let bytes = |text: &OsString| text.as_encoded_bytes().to_vec();
        let (reaper, orders) = reapers.start([their_stdin, their_stdout, their_stderr])?;
        let mut news = BufReader::new(orders.try_clone()?);
        let start = Start {
            argv: argv.to_vec(),
            env: env.iter().map(|(name, value)| (bytes(name), bytes(value))).collect(),
            terminal: terminal.as_ref().map(|terminal| terminal.path.clone()),
            leaks_descriptor: kind == StdioKind::Stray,
            grace: timing::dismissal(),
        };
        let Some(News::Ready) = wire::receive(&mut news) else { return Err(reaper_lost()) };
        let started = Instant::now();
        wire::send(&orders, &Order::Start(start))?;
        let pid = match wire::receive(&mut news) {
            Some(News::Started(pid)) => Pid::from_raw(pid),
            Some(News::CannotStart(errno)) => return Err(io::Error::from_raw_os_error(errno)),
            _ => return Err(reaper_lost()),
        };
        let (is_kept, dismissed) = mpsc::channel();
        let launched = Self {
            pid,
            reaper,
            orders,
            dismissed,
            started,
            exit: Arc::default(),
            stderr: Arc::default(),
            stderr_valve: Valve::default(),
            notifier: notifier.clone(),
            _terminal: terminal,
            unused_stdin: None,
        };
        let exit = launched.exit.clone();
        let notifier = notifier.clone();
        trouble::spawn_thread(move || {
            let _is_kept = is_kept;
            loop {
                match wire::receive(&mut news) {
                    Some(News::Exited(wait_status)) => {
                        exit.get_or_init(|| (os::exit_status(wait_status), Instant::now()));
                        notifier.notify();
                    }
                    Some(_) => return,
                    None => return drop(reaper_lost()),
                }
            }
        })?;
        launched.collect_as_log(log)?;
        Ok((launched, Pipes { stdin, stdout }))
    }

    /// For a server on HTTP: its stdin stays open, and its stdout is just more log.
    pub fn ignore(&mut self, pipes: Pipes) -> io::Result<()> {
        self.unused_stdin = Some(pipes.stdin);
        self.collect_as_log(pipes.stdout)
    }

    /// Keeps the end of what arrives on `stream` for the report.
    fn collect_as_log(&self, mut stream: File) -> io::Result<()> {
        let kept = self.stderr.clone();
        let notifier = self.notifier.clone();
        let valve = self.stderr_valve.clone();
        let collect = move || {
            let mut block = [0; 8192];
            while let Ok(length @ 1..) = stream.read(&mut block) {
                lock(&kept).push(&block[..length]);
                notifier.notify();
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
        self.notifier.within(timing::settle_time(), is_complete);
        lock(&self.stderr).excerpt(limit)
    }

    pub fn stderr(&self) -> String {
        lock(&self.stderr).text().into_owned()
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        let _ = wire::send(&self.orders, &Order::Dismiss);
        let _ = self.dismissed.recv_timeout(timing::patience());
    }
}

fn reaper_lost() -> io::Error {
    let cause = format!("{}, which starts the server for shellproof, was killed", reaper::NAME);
    trouble::note(&cause);
    io::Error::other(cause)
}
