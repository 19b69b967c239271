//! Learns the handle trait, by starting jobs and trying the other tools on them.
//!
//! `start` gets a job handed back, and `find` the call that reads it. `rule` learns how reads join
//! up, `reads` what they say, and `state` what tells that a job has ended. `controls` finds the ways
//! to wait and feed, and `stop` the ways to end one. `calls` gives them their candidates.

mod calls;
mod controls;
mod find;
mod reads;
mod rule;
mod start;
mod state;
mod stop;

use std::time::{Duration, Instant};

use serde_json::{Map, Value};
use shellproof_probe::Step;

pub use self::start::{LONGEST_FIXED_WAIT, name_jobs};
pub use self::state::add_signs;
use super::fields;
use super::ids::{self, Id, Making};
use super::search::Miss;
use super::toolbox::{Action, Draft, Toolbox};
use crate::adapter::{Handle, Mapping, Operation, OwnedId, Parts, Variables};
use crate::base::notifier;
use crate::contract::{Checked, timing, undecided};
use crate::lab::{Call, Lab, Running};

/// What is known so far. The lab's own tool has no handle, so that every reply is seen as it is.
pub struct Study<'a, 'b> {
    lab: &'b mut Lab<'a>,
    toolbox: &'a Toolbox<'a>,
    runner: &'a Action<'a>,
    handle: Handle,
    reader: Option<Draft<'a>>,
    /// Those of the job and of its session.
    ids: Vec<Id>,
    /// Those by which its output has come. Only these may go to an argument of another name.
    proven: Vec<Id>,
    pub misses: Vec<Miss>,
}

/// A command that has come to rest, and has been answered.
struct Job {
    running: Running,
    first: Making,
    took: Duration,
    variables: Variables,
}

pub struct Found {
    /// The reply to a call whose command was still running.
    pub while_running: Parts,
    /// Reads give long output a page at a time.
    pub is_paged: bool,
}

impl<'a, 'b> Study<'a, 'b> {
    pub fn new(
        lab: &'b mut Lab<'a>,
        toolbox: &'a Toolbox<'a>,
        runner: &'a Action<'a>,
        ids: Vec<Id>,
    ) -> Self {
        let (handle, reader, proven, misses) = Default::default();
        Self { lab, toolbox, runner, handle, reader, ids, proven, misses }
    }

    /// Gives `mapping` its handle, if it has one.
    pub fn learn(
        &mut self,
        mapping: &mut Mapping,
        defers_long_waits: bool,
    ) -> Checked<Option<Found>> {
        let Some(while_running) = self.find(mapping, defers_long_waits)? else { return Ok(None) };
        self.learn_close()?;
        self.learn_stderr()?;
        self.learn_results()?;
        self.learn_patience()?;
        self.learn_the_timeout(mapping)?;
        let is_paged = self.learn_pages()?;
        self.learn_screen(mapping);
        self.handle.untimed =
            self.handle.on_request && fields::spares_jobs(mapping, &self.handle.at_once);
        self.handle.wait = self.wait();
        self.handle.list = self.list();
        self.learn_input()?;
        self.learn_stop(mapping)?;
        self.learn_descendants(mapping)?;
        self.lab.end_all_probes();
        self.close_earlier_jobs()?;
        if self.handle.status.is_some() || self.handle.close.is_some() {
            self.lab.dismiss_server();
        }
        mapping.untried_tool = self.untried_tool();
        let mut handle = self.handle.clone();
        handle.save.retain(|name, _| self.handle.operations().any(|it| it.mentions(name)));
        mapping.handle = Some(handle);
        Ok(Some(Found { while_running, is_paged }))
    }

    /// `None` unless the call is answered within `limit` while its command lives.
    fn try_to_start(
        &mut self,
        steps: impl IntoIterator<Item = Step>,
        asked: &Map<String, Value>,
        limit: Duration,
    ) -> Checked<Option<Job>> {
        self.close_earlier_jobs()?;
        let said_before = ids::said_so_far(self.lab);
        let sent = self.lab.send(Call::new(steps).with_arguments(asked))?;
        // An echo of the command is not the server's word.
        let said_before = format!("{said_before} {}", sent.script_name());
        let first = sent.reply_until(sent.sent_at() + limit).map(|reply| reply.outcome());
        let Some(Ok(first)) = first else {
            self.lab.end_all_probes();
            if first.is_some() || sent.reply_until(Instant::now() + timing::promptly()).is_none() {
                self.lab.dismiss_server();
            }
            return Ok(None);
        };
        self.lab.unclosed.push(first.parts.clone());
        // A job's first reply may read as one, and on Windows a process takes longer to start.
        let is_final = first.is_refusal() && (crate::base::os::IS_POSIX || first.parts.is_error);
        let patience = if is_final { timing::settle_time() } else { timing::timeout_grace() };
        let is_at_rest = || sent.leader().is_some_and(|it| it.rests() > 0 || it.ended().is_some());
        self.lab.notifier().holds_within(patience, is_at_rest);
        let is_alive = |running: &Running| running.leader.ended().is_none();
        let Some(running) = sent.leader().and_then(|_| sent.started().ok()).filter(is_alive) else {
            return Ok(None);
        };
        let variables = self.handle.variables_after(&first.parts, Variables::default());
        let (took, first) = (first.round_trip, Making { reply: first.parts, said_before });
        let mut job = Job { running, first, took, variables };
        if let Some(status) =
            self.handle.status.as_ref().filter(|_| self.handle.lacks_an_id(&job.variables))
        {
            self.handle.save_ids(&job.ask(status)?, &mut job.variables);
        }
        Ok(Some(job))
    }

    /// Once it is known how.
    fn start(&mut self, steps: impl IntoIterator<Item = Step>) -> Checked<Job> {
        let asked = self.handle.at_once.clone();
        let limit = self.handle.after() + timing::patience();
        let steps = Vec::from_iter(steps);
        if let Some(job) = self.try_to_start(steps.clone(), &asked, limit)? {
            return Ok(job);
        }
        // Jobs whose status nobody has asked for may still count against a limit.
        self.lab.dismiss_server();
        let job = self.try_to_start(steps, &asked, limit)?;
        job.ok_or_else(|| undecided("it handed back a running job once, but not a second time"))
    }

    /// Keeps a miss for the report, if anything was tried.
    fn keep<C>(&mut self, found: Result<C, Miss>) -> Option<C> {
        found.map_err(|miss| self.misses.extend((!miss.exchanges.is_empty()).then_some(miss))).ok()
    }
}

impl Job {
    fn id(&self, name: &str) -> Option<OwnedId> {
        self.variables.id(name).cloned().or(self.running.id(name))
    }

    fn ask(&self, operation: &Operation) -> Checked<Parts> {
        let parts = self.running.ask(operation, &self.variables)?;
        let name = self.id("handle").map(|id| id.value().clone());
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
            notifier::pause(timing::short_pause());
        }
    }

    /// Lets the leader run to its end, and gives the server `pause` to notice.
    fn end(&self, pause: Duration) {
        self.running.leader.go_on(0);
        self.running.leader.ends_within(timing::patience());
        notifier::pause(pause);
    }

    fn is_alive(&self) -> bool {
        self.running.leader.ended().is_none()
    }
}
