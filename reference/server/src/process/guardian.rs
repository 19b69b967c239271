//! A small process that ends the running commands when the server dies, even by SIGKILL.
//!
//! It sleeps on a socket that only the server holds open. The sessions to end stand in memory
//! that the two share, so a call costs no message and no wake-up.

use std::io;
use std::time::Duration;

use super::SHORT_GRACE;
use super::os::{Estate, Lifeline, Pid, Slot, Ward};

pub struct Guardian {
    sessions: &'static [Slot],
    /// Removes what else the server would leave behind. It must take no lock.
    tidy_up: Box<dyn Fn() + Send>,
    /// Absent from the moment that it is reaped, so its id is never stale.
    process: Option<Ward>,
    pub(super) has_taken_over: bool,
}

impl Guardian {
    /// `slots` is the most commands that can run at once.
    pub fn start(slots: usize, tidy_up: Box<dyn Fn() + Send>) -> io::Result<Self> {
        let sessions = Slot::shared_table(slots)?;
        let mut guardian = Self { sessions, tidy_up, process: None, has_taken_over: false };
        guardian.keep_running()?;
        Ok(guardian)
    }

    /// Starts the process, unless it is there.
    pub(super) fn keep_running(&mut self) -> io::Result<()> {
        if self.process.is_none() {
            let life = |lifeline| guard(lifeline, self.sessions, &self.tidy_up);
            self.process = Some(Ward::start(life)?);
        }
        Ok(())
    }

    /// Where the id of the next command must be written. No command starts unguarded.
    pub(super) fn free_slot(&mut self) -> io::Result<&'static Slot> {
        self.keep_running()?;
        let free = self.sessions.iter().find(|slot| slot.leader().is_none());
        free.ok_or_else(|| io::Error::other("too many commands are running"))
    }

    pub(super) fn note_reaped(&mut self, child: Pid) {
        if self.process.take_if(|ward| ward.pid == child).is_some() {
            tracing::error!(pid = %child, "the guardian died; starting another");
        }
    }

    /// Leaves the sessions to it, and returns once it reads their pipes.
    pub(super) fn hand_over(&mut self) -> io::Result<()> {
        self.keep_running()?;
        self.process.as_mut().map_or(Ok(()), Ward::wake)?;
        self.has_taken_over = true;
        Ok(())
    }

    pub(super) fn dismiss(&mut self) {
        (self.tidy_up)();
        self.process.take().into_iter().for_each(Ward::end);
    }
}

/// The guardian's whole life. It may be forked from several threads, so it must not log. It has a
/// session of its own, blocks every signal, and holds no descriptor of the server's but `lifeline`.
fn guard(lifeline: Lifeline, sessions: &[Slot], tidy_up: &dyn Fn()) {
    // A byte comes from a server that has waited as long as it could, and EOF from a dead one.
    if let Ok(has_waited) = lifeline.wait() {
        let spent = if has_waited { SHORT_GRACE } else { Duration::ZERO };
        let estate = Estate::take_over(sessions, spent);
        lifeline.close();
        estate.settle();
        tidy_up();
    }
}
