//! How long a session gets to end, and how it ended.

use std::time::Duration;

use super::SHORT_GRACE;
use super::os::Pid;

/// The time between the signal that a process can act on and SIGKILL.
#[derive(Clone, Copy)]
pub struct Grace {
    /// After a stop, a cancellation or a timeout.
    pub(super) asked: Duration,
    /// After the leader's own exit, and when the server goes.
    pub(super) unasked: Duration,
    /// When the server goes, it is asked to end only once those of lower stages are gone.
    #[allow(dead_code, reason = "only a guardian reads it, and Windows needs none")]
    pub(super) stage: u32,
}

impl Grace {
    pub fn for_command(stop_grace: Duration) -> Self {
        Self { asked: stop_grace, unasked: stop_grace.min(SHORT_GRACE), stage: 0 }
    }

    /// No reply waits for a service.
    pub fn for_service(stop_grace: Duration, stage: u32) -> Self {
        Self { asked: stop_grace, unasked: stop_grace, stage }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    /// Wide enough for Windows' codes, which have 32 bits and no sign.
    Code(i64),
    #[allow(dead_code, reason = "Windows has no signals")]
    Signal(i32),
}

/// What it took to empty a session.
#[derive(Clone, Default)]
pub struct Sweep {
    /// Processes besides the leader.
    pub others_ended: usize,
    pub grace: Duration,
    pub needed_sigkill: bool,
    /// One may have had output still to pass on.
    pub has_cut_a_reader: bool,
    /// Those that SIGKILL did not end.
    pub survivors: Vec<Pid>,
    pub detached: Vec<Pid>,
}
