//! A small process that kills the running commands when the server dies, even by SIGKILL.
//!
//! It sleeps on a pipe that only the server holds open. The sessions to kill stand in memory
//! that the two share, so a call costs no message and no wake-up.

use std::fs::File;
use std::io::{self, PipeWriter, Read};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout, setsid};

use super::{platform, sys};

/// A call lets go of its session only after its reply, when the next may already have begun.
const SLOTS: usize = 2 * crate::service::MAX_CALLS_IN_FLIGHT + crate::config::MAX_BEFORE_COMMANDS;
const FREE: i32 = 0;
const KILL_ROUNDS: usize = 100;
const KILL_PAUSE: Duration = Duration::from_millis(10);

pub struct Guardian {
    pid: Pid,
    lifeline: Mutex<Option<PipeWriter>>,
    sessions: &'static [AtomicI32],
}

impl Guardian {
    /// Forks, so the process must still have a single thread.
    pub fn start() -> io::Result<Self> {
        let sessions = sys::shared_table(SLOTS)?;
        let (mut reader, writer) = io::pipe()?;
        let Some(pid) = sys::fork()? else {
            drop(writer);
            leave_the_server();
            let _ = reader.read_to_end(&mut Vec::new());
            kill_sessions(sessions);
            std::process::exit(0);
        };
        Ok(Self { pid, lifeline: Mutex::new(Some(writer)), sessions })
    }

    pub(super) fn watch(&self, leader: Pid) {
        self.replace(FREE, leader.as_raw());
    }

    pub(super) fn forget(&self, leader: Pid) {
        self.replace(leader.as_raw(), FREE);
    }

    fn replace(&self, old: i32, new: i32) {
        if let Some(slot) = self.sessions.iter().find(|slot| slot.load(SeqCst) == old) {
            slot.store(new, SeqCst);
        }
    }

    pub(super) fn dismiss(&self) {
        drop(self.lifeline.lock().map(|mut lifeline| lifeline.take()));
        let _ = waitpid(self.pid, None);
    }
}

/// Gets out of reach of signals meant for the server, and lets the host see EOF when it dies.
fn leave_the_server() {
    let _ = SigSet::all().thread_set_mask();
    let _ = setsid();
    platform::rename_this_process(c"shellproof-ward");
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = (dup2_stdin(&null), dup2_stdout(&null), dup2_stderr(&null));
    }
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
