//! The ways to have the tool run a command, from "ask" to "run to its end".

use shellproof_probe::{LEADER, Step, Stream, resting};

use super::{Attempt, Call, Lab, Ran, Running, Sent, wording};
use crate::contract::{Checked, require, timing, undecided};
use crate::driver::Order;

pub const ONE_AT_A_TIME: &str =
    "the server takes one call at a time, so calls side by side were not tried";

impl Lab<'_> {
    pub fn send(&mut self, call: Call) -> Checked<Sent> {
        let script = self.script(&call.steps)?;
        // As JSON, since `Debug` takes seconds over megabytes of emoji.
        let steps = serde_json::to_string(&call.steps).map_err(undecided)?;
        self.server()?.client().expect_output(&steps);
        let resting = resting(LEADER, &call.steps);
        let order = Order {
            route: self.route,
            script: (!call.verbatim).then(|| script.clone()),
            wants_progress: call.wants_progress,
            clears_up: self.clears_up,
            read_limit: if call.fetches_all { 40 << 20 } else { 8 << 20 },
            request: call.into_request(&self.tool().arguments, self.probe(), script.to_string()),
        };
        self.replay.note_call(&script, &order.request);
        let timeout = order.request.timeout;
        let pending = self.driver.send(self.launcher.open()?, order)?;
        Ok(Sent { pending, script, resting, timeout })
    }

    /// Sends a call, and waits until its processes rest.
    pub fn start(&mut self, call: Call) -> Checked<Running> {
        self.send(call)?.started()
    }

    /// Starts a second call while `first` holds. If the server takes one call at a time, ends
    /// both and returns `None`.
    pub fn start_beside(&mut self, first: &Running, call: Call) -> Checked<Option<Running>> {
        let sent = self.send(call)?;
        if let Some(second) = sent.await_start(timing::promptly() + timing::overtime())? {
            return Ok(Some(second));
        }
        first.tree().go_on();
        let second = sent.started()?;
        second.tree().go_on();
        // Only now, since such a server may hold back the first reply while the second call runs.
        first.finish()?;
        second.finish()?;
        self.note(ONE_AT_A_TIME);
        Ok(None)
    }

    /// Sends a call that may well be refused, and waits for its end.
    pub fn attempt(&mut self, call: Call) -> Checked<Attempt> {
        let attempt = self.attempt_once(call.clone())?;
        // A server may count finished jobs against its limit, until each has been removed.
        let is_full = attempt.leader.is_none()
            && self.tool().handle.is_some()
            && wording::at_capacity().is_match(&attempt.outcome.parts.everything());
        if !is_full || self.owns_server || self.witness.sees_any_alive() {
            return Ok(attempt);
        }
        self.dismiss_server();
        self.attempt_once(call)
    }

    fn attempt_once(&mut self, call: Call) -> Checked<Attempt> {
        let sent = self.send(call)?;
        let outcome = sent.finish()?;
        Ok(Attempt { outcome, leader: sent.leader() })
    }

    /// Runs a call that the check takes for granted: if it never ran, nothing can be decided.
    pub fn run(&mut self, call: Call) -> Checked<Ran> {
        self.attempt(call)?.taken_for_granted()
    }

    /// Requires that the server still works when it has had the time to wind down.
    pub fn carries_on(&mut self, after: &str) -> Checked {
        let server = self.server()?;
        let bell = &server.client().inbox.bell;
        bell.holds_within(timing::winding_down(), || server.exit().is_some());
        self.still_works(after)
    }

    /// Requires that the server lists its tools and runs a command.
    pub fn still_works(&mut self, after: &str) -> Checked {
        const OUTPUT: &str = super::replay::CARRIES_ON;
        let listed = self.server()?.tools();
        let ran = listed
            .and_then(|_| self.attempt(Call::new([Step::Stdout(OUTPUT.into())]))?.must_have_run())
            .map_err(|stop| stop.expecting(format!("the server carries on after {after}")))?;
        let works = ran.has(Stream::Stdout, OUTPUT) && ran.has_status(0);
        require(works, format!("a later call works after {after}"), ran)
    }
}
