//! Watches whether tool calls get past a server's healthchecks.

use super::{Port, nth_start, supervised};
use crate::base::clock::poll_interval;
use crate::base::interrupt::interrupted;
use crate::checks::prelude::*;
use crate::lab::{OwnServer, Sent, Supervised};

/// A tool call that waits on a server's healthchecks.
///
/// A server may hold back the call, or the handshake too; both count as a shut gate.
pub struct Gate {
    pub ports: Vec<Port>,
    pub server: OwnServer,
    /// The leader of the first `before` command.
    pub leader: Option<Probe>,
    /// The healthchecks began no sooner than `launched`, and about when the command did.
    launched: Instant,
    pub began: Instant,
    knock: Option<Sent>,
}

impl Gate {
    /// One command and one closed port for each of `healthchecks`.
    pub fn shut(lab: &mut Lab, healthchecks: impl IntoIterator<Item = Value>) -> Checked<Self> {
        let mut ports = Vec::new();
        let mut commands = Vec::new();
        for mut healthcheck in healthchecks {
            let port = Port::closed()?;
            healthcheck["tcp"] = port.address().into();
            commands.push(supervised(lab, [Hold], json!({"healthcheck": healthcheck}))?);
            ports.push(port);
        }
        Self::launch(lab, &commands.iter().collect::<Vec<_>>(), ports)
    }

    /// Waits until the server has started the first command, or with none, until it has opened.
    pub fn launch(lab: &mut Lab, commands: &[&Supervised], ports: Vec<Port>) -> Checked<Self> {
        let server = lab.launch_supervising(commands)?;
        let launched = server.launched_at().unwrap_or_else(Instant::now);
        let mut gate = Self { ports, server, leader: None, launched, began: launched, knock: None };
        let first = commands.first();
        let has_begun = |gate: &Self| match first {
            Some(command) => command.script.leader().is_some(),
            None => gate.knock.is_some(),
        };
        while !has_begun(&gate) && launched.elapsed() < timing::startup() && !interrupted() {
            if gate.passed_within(lab, poll_interval())?.is_some() {
                break;
            }
        }
        gate.leader = first.map(|command| nth_start(&gate.server, command, 1)).transpose()?;
        gate.began = gate.leader.as_ref().map_or_else(Instant::now, |leader| leader.started);
        Ok(gate)
    }

    /// When the tool's command started, if it does within `limit`.
    fn passed_within(&mut self, lab: &mut Lab, limit: Duration) -> Checked<Option<Instant>> {
        let deadline = Instant::now() + limit;
        if self.knock.is_none() && lab.try_to_open(limit)? {
            self.knock = Some(lab.send(Call::new([]))?);
        }
        let Some(knock) = &self.knock else { return Ok(None) };
        knock.await_leader(deadline.saturating_duration_since(Instant::now()));
        match knock.leader() {
            None if knock.has_answered() => {
                Err(breach("the call waits at the gate", knock.finish()?))
            }
            leader => Ok(leader.map(|leader| leader.started)),
        }
    }

    pub fn stays_shut(&mut self, lab: &mut Lab, watch: Duration, when: &str) -> Checked {
        require(
            self.passed_within(lab, watch)?.is_none(),
            format!("no tool command runs {when}"),
            "one ran",
        )
    }

    /// Requires that the command runs within `bound` of now, which is just after `event`.
    pub fn opens_within(&mut self, lab: &mut Lab, bound: Duration, event: &str) -> Checked {
        let late = || {
            Basis::Lateness
                .breach(format!("a tool command runs within {bound:?} of {event}"), "none by then")
        };
        self.passed_within(lab, bound)?.map(drop).ok_or_else(late)
    }

    /// Requires that the command runs once `timeout` has passed, and no sooner.
    pub fn gives_up_after(&mut self, lab: &mut Lab, timeout: Duration) -> Checked {
        let expected = format!("a tool command runs when the timeout of {timeout:?} has passed");
        let limit =
            (self.began + timeout + timing::promptly()).saturating_duration_since(Instant::now());
        let passed = self.passed_within(lab, limit)?;
        let waited = passed.ok_or_else(|| {
            Basis::Lateness.breach(&expected, format!("none {:?} later", timing::promptly()))
        })? - self.launched;
        require(
            waited + timing::ROUNDING >= timeout,
            expected,
            format!("one ran {waited:.1?} after the launch"),
        )
    }
}
