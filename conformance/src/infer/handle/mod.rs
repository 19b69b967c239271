//! Learns the handle trait, by starting jobs and trying the other tools on them.
//!
//! `find` gets a handle and a tool that reads by it, `reads` learns what reads say, `state` tells
//! a running job from one that has ended, `controls` finds the ways to wait and feed, and
//! `stop` the ways to end one.

mod controls;
mod find;
mod reads;
mod state;
mod stop;

use std::time::{Duration, Instant};

use serde_json::{Map, Value};
use shellproof_probe::Step;

use super::toolbox::Toolbox;
use crate::adapter::{Handle, Mapping, Operation, Parts, Variables};
use crate::base::bell;
use crate::contract::{Checked, timing, undecided};
use crate::lab::{Call, Lab, Running};

pub use self::state::add_signs;

/// What is known so far. The lab's own tool has no handle, so that every reply is seen as it is.
struct Study<'a, 'b> {
    lab: &'a mut Lab<'b>,
    toolbox: &'a Toolbox<'a>,
    handle: Handle,
}

/// A command that has come to rest, and has been answered.
struct Trial {
    running: Running,
    first: Parts,
    took: Duration,
    variables: Variables,
}

pub struct Found {
    /// The reply to a call whose command was still running.
    pub while_running: Parts,
    /// Reads give long output a page at a time.
    pub is_paged: bool,
}

/// Gives `mapping` its handle, if it has one.
pub fn study(lab: &mut Lab, mapping: &mut Mapping, toolbox: &Toolbox) -> Checked<Option<Found>> {
    let mut study = Study { lab, toolbox, handle: Handle::default() };
    let Some(while_running) = study.find(mapping)? else { return Ok(None) };
    study.learn_results()?;
    study.learn_patience(mapping)?;
    let is_paged = study.learn_pages()?;
    study.learn_screen(mapping);
    study.learn_controls(mapping)?;
    study.lab.end_all_probes();
    if study.handle.status.is_some() || study.handle.close.is_some() {
        study.lab.dismiss_server();
    }
    mapping.handle = Some(study.handle);
    Ok(Some(Found { while_running, is_paged }))
}

impl Study<'_, '_> {
    /// `None` unless the call is answered within `limit` while its command lives.
    fn try_to_start(
        &mut self,
        steps: impl IntoIterator<Item = Step>,
        asked: &Map<String, Value>,
        limit: Duration,
    ) -> Checked<Option<Trial>> {
        let sent = self.lab.send(Call::new(steps).with_arguments(asked))?;
        let first = sent.reply_until(sent.sent_at() + limit).map(|reply| reply.outcome());
        let Some(Ok(first)) = first else {
            self.lab.end_all_probes();
            if first.is_some() || sent.reply_until(Instant::now() + timing::promptly()).is_none() {
                self.lab.dismiss_server();
            }
            return Ok(None);
        };
        let patience = if first.is_refusal() { timing::moment() } else { timing::timeout_grace() };
        let is_at_rest = || sent.leader().is_some_and(|it| it.rests() > 0 || it.ended().is_some());
        self.lab.bell().holds_within(patience, is_at_rest);
        let is_alive = |running: &Running| running.leader.ended().is_none();
        let running = sent.leader().and_then(|_| sent.started().ok()).filter(is_alive);
        let mut variables = Variables::from([("cursor".into(), self.handle.first_cursor.clone())]);
        let id = self.handle.id.as_ref().and_then(|source| source.read(&first.parts));
        variables.extend(id.map(|id| ("handle".into(), id)));
        Ok(running.map(|running| Trial {
            running,
            took: first.round_trip,
            first: first.parts,
            variables,
        }))
    }

    /// Once it is known how.
    fn start(&mut self, steps: impl IntoIterator<Item = Step>) -> Checked<Trial> {
        let asked = self.handle.at_once.clone();
        let limit = self.handle.after() + timing::patience();
        let steps = Vec::from_iter(steps);
        if let Some(trial) = self.try_to_start(steps.clone(), &asked, limit)? {
            return Ok(trial);
        }
        // Jobs whose status nobody has asked for may still count against a limit.
        self.lab.dismiss_server();
        let trial = self.try_to_start(steps, &asked, limit)?;
        trial.ok_or_else(|| undecided("it handed back a running job once, but not a second time"))
    }
}

impl Trial {
    fn ask(&self, operation: &Operation) -> Checked<Parts> {
        let parts = self.running.ask(operation, &self.variables)?;
        let name = self.variables.get("handle").cloned().or(self.running.name());
        Ok(if operation.lists { parts.entry_of(&name.unwrap_or_default()) } else { parts })
    }

    /// The server may take a moment to notice what the probe has written.
    fn ask_until(&self, operation: &Operation, marker: &str) -> Checked<Option<Parts>> {
        let deadline = Instant::now() + timing::promptly();
        loop {
            let parts = self.ask(operation)?;
            if parts.everything().contains(marker) {
                return Ok(Some(parts));
            }
            if parts.is_error || Instant::now() > deadline {
                return Ok(None);
            }
            bell::pause(timing::glance());
        }
    }

    /// Lets the leader run to its end, and gives the server `pause` to notice.
    fn end(&self, pause: Duration) {
        self.running.leader.go_on(0);
        self.running.leader.ends_within(timing::patience());
        bell::pause(pause);
    }
}
