//! The ways to have the tool run a command, from "ask" to "run to its end".

use shellproof_probe::{LEADER, Step, Stream, resting};

use super::{Attempt, Call, Lab, Ran, Running, Sent};
use crate::contract::{Checked, require, timing};
use crate::driver::Order;

pub const ONE_AT_A_TIME: &str =
    "the server takes one call at a time, so calls side by side were not tried";

impl Lab<'_> {
    pub fn send(&mut self, call: Call) -> Checked<Sent> {
        self.require_probe()?;
        let script = self.script(&call.steps)?;
        let client = self.server()?.client();
        let texts = Vec::from_iter(call.steps.iter().flat_map(Step::texts));
        texts.iter().for_each(|text| client.expect_output(text));
        let last_line = texts.last().and_then(|text| text.trim().lines().last()).map(String::from);
        let resting = resting(LEADER, &call.steps);
        let order = Order {
            route: self.route,
            script: (!call.verbatim).then(|| script.clone()),
            is_bare: call.is_bare(),
            wants_progress: call.wants_progress,
            clears_up: self.clears_up,
            is_beside_others: self.witness.sees_any_alive(),
            read_limit: if call.fetches_all { 40 << 20 } else { 8 << 20 },
            last_line,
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
        let notifier = &server.client().inbox.notifier;
        notifier.holds_within(timing::winding_down(), || server.exit().is_some());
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
