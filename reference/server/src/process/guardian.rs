//! A small process that kills the running commands when the server dies, even by SIGKILL.
//!
//! It sleeps on a pipe that only the server holds open. The sessions to kill stand in memory
//! that the two share, so a call costs no message and no wake-up.

use std::io::{self, PipeReader, PipeWriter};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, dup2_stdin, setsid};

use super::{platform, sys};

pub(super) const FREE: i32 = 0;
const KILL_ROUNDS: usize = 100;
const KILL_PAUSE: Duration = Duration::from_millis(10);

pub struct Guardian {
    sessions: &'static [AtomicI32],
    /// Removes what else the server would leave behind. It must take no lock.
    tidy_up: Box<dyn Fn() + Send>,
    /// Absent from the moment that it is reaped, so its id is never stale.
    process: Option<(Pid, PipeWriter)>,
}

impl Guardian {
    /// `slots` is the most commands that can run at once.
    pub fn start(slots: usize, tidy_up: Box<dyn Fn() + Send>) -> io::Result<Self> {
        let mut guardian = Self { sessions: sys::shared_table(slots)?, tidy_up, process: None };
        guardian.keep_running()?;
        Ok(guardian)
    }

    /// Starts the process, unless it is there.
    pub(super) fn keep_running(&mut self) -> io::Result<()> {
        if self.process.is_none() {
            let (reader, lifeline) = io::pipe()?;
            let Some(pid) = sys::fork()? else { guard(reader, self.sessions, &self.tidy_up) };
            self.process = Some((pid, lifeline));
        }
        Ok(())
    }

    /// Where the id of the next command must be written. No command starts unguarded.
    pub(super) fn free_slot(&mut self) -> io::Result<&'static AtomicI32> {
        self.keep_running()?;
        let free = self.sessions.iter().find(|slot| slot.load(SeqCst) == FREE);
        free.ok_or_else(|| io::Error::other("too many commands are running"))
    }

    pub(super) fn note_reaped(&mut self, child: Pid) {
        if self.process.take_if(|(pid, _)| *pid == child).is_some() {
            tracing::error!(pid = child.as_raw(), "the guardian died; starting another");
        }
    }

    /// By SIGKILL, which also ends one that somebody has stopped.
    pub(super) fn dismiss(&mut self) {
        (self.tidy_up)();
        if let Some((pid, _lifeline)) = self.process.take() {
            let _ = kill(pid, Signal::SIGKILL);
            let _ = waitpid(pid, None);
        }
    }
}

/// The guardian's whole life. It may be forked from several threads, so it must not log.
fn guard(lifeline: PipeReader, sessions: &[AtomicI32], tidy_up: &dyn Fn()) -> ! {
    // Out of reach of signals meant for the server.
    let _ = SigSet::all().thread_set_mask();
    let _ = setsid();
    platform::rename_this_process(c"shellproof-ward");
    // The host, and each command, must see EOF when the server closes its end.
    if dup2_stdin(lifeline).is_ok() {
        sys::close_all_but_stdin();
        if sys::await_eof_on_stdin() {
            kill_sessions(sessions);
            tidy_up();
        }
    }
    sys::exit_at_once()
}

fn kill_sessions(table: &[AtomicI32]) {
    let ids = table.iter().map(|slot| slot.load(SeqCst)).filter(|id| *id != FREE);
    let sessions: Vec<Pid> = ids.map(Pid::from_raw).collect();
    if sessions.is_empty() {
        return;
    }
    for leader in &sessions {
        let _ = killpg(*leader, Signal::SIGKILL);
    }
    for _ in 0..KILL_ROUNDS {
        let members = platform::members_anywhere(&sessions).unwrap_or_default();
        if members.is_empty() {
            return;
        }
        for member in members {
            let _ = kill(member.pid, Signal::SIGKILL);
        }
        std::thread::sleep(KILL_PAUSE);
    }
}
