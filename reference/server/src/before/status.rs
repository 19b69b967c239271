//! How a service stands, for the model and for the services around it.

use crate::job::Standing;

#[derive(Clone, Default)]
pub struct Status {
    pub state: State,
    pub starts: u64,
    /// After exit 0 it stays so, since the command may have left its port to a daemon.
    pub is_ready: bool,
    /// It is not ready, and calls wait for it no longer.
    pub is_given_up: bool,
    /// Why its last run, or else its last healthcheck, failed.
    pub trouble: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum State {
    #[default]
    Starting,
    Restarting,
    /// For good.
    Failed,
    Stopped,
    /// With exit code 0.
    Exited,
}

impl Status {
    pub fn is_over(&self) -> bool {
        !matches!(self.state, State::Starting | State::Restarting)
    }

    pub fn is_settled(&self) -> bool {
        self.is_ready || self.is_given_up
    }

    pub fn standing(&self) -> Standing {
        let state = match self.state {
            State::Starting | State::Restarting if self.is_ready => "ready",
            State::Starting => "starting",
            State::Restarting => "restarting",
            State::Failed => "failed",
            State::Stopped => "stopped",
            State::Exited => "exited",
        };
        let trouble = self.trouble.clone().filter(|_| !self.is_ready);
        Standing { state, starts: self.starts, trouble }
    }
}
