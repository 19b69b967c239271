//! A command that is known by its handle, and the questions that can be asked with that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use regex::Regex;
use serde_json::Value;
use shellproof_probe::Step;

use super::{Call, Lab, Route, Running};
use crate::adapter::{Handle, Operation, Outcome, OwnedId, Parts, Variables};
use crate::base::regex;
use crate::contract::{Checked, breach, undecided, unmet};
use crate::mcp::Ticket;
use crate::witness::Probe;

pub struct Job {
    running: Running,
    handle: Handle,
    tools: Arc<[Value]>,
}

impl Lab<'_> {
    /// Starts a command that comes to rest, and has the tool hand it back.
    pub fn start_job(&mut self, call: Call) -> Checked<Job> {
        let handle = self.tool().handle.clone().ok_or_else(|| undecided("there is no handle"))?;
        self.switch_route(Route::Handle);
        let running = self.start(call)?;
        if !running.pending.await_handle() {
            running.tree().go_on();
            return Err(breach("a handle to the running command", running.finish()?));
        }
        Ok(Job { running, handle, tools: self.tool().siblings.clone() })
    }

    /// Where the server called its own handle unknown, tries that handle all the same, and says so.
    pub fn adopt_disowned_handle(&mut self) -> bool {
        let Some(handle) = self.tool().disowned_handle.clone() else { return false };
        self.tool_mut().handle = Some(handle);
        true
    }

    /// Starts a job that tells the witness what it reads.
    pub fn start_listening_job(&mut self) -> Checked<Job> {
        self.start_job_for_input(Call::new([Step::Listen]))
    }

    /// Starts a job with its stdin kept open.
    pub fn start_job_for_input(&mut self, call: Call) -> Checked<Job> {
        let asked = self.tool().handle.clone().unwrap_or_default().for_input;
        self.start_job(call.with_arguments(&asked))
    }

    /// For a property whose every case waits for a handle.
    pub fn fewer_cases_for_jobs(&mut self) {
        let is_slow = self.tool().handle.iter().any(|handle| handle.after_seconds > 0);
        self.fewer_cases(if is_slow { 12 } else { 3 });
    }

    /// The reply to a wait, if it has come by `deadline`.
    pub fn wait_ended(&mut self, wait: Ticket, deadline: Instant) -> Checked<Option<Parts>> {
        Ok(self.server()?.reply(wait, deadline).map(|reply| Parts::of(reply.answer)))
    }

    pub fn cancel_wait(&mut self, wait: Ticket) -> Checked {
        self.server()?.client().cancel(wait.id);
        Ok(())
    }
}

impl Job {
    /// Asks now, and gives what all replies about it come to so far.
    pub fn look(&self) -> Checked<Outcome> {
        self.pending.look()
    }

    /// Returns once the server says that it has ended, or the grace is over.
    pub fn stop(&self) -> Checked {
        self.pending.stop()
    }

    pub fn stop_grace(&self) -> Duration {
        self.pending.stop_grace()
    }

    pub fn begin_wait(&self, length: Duration) -> Checked<Ticket> {
        let Some(wait) = &self.handle.wait else { return unmet("no tool waits for a job") };
        self.pending.request_wait(wait, length)
    }

    /// A wait that is to end when the job has written `text`.
    pub fn begin_wait_for(&self, text: &str, length: Duration) -> Checked<Ticket> {
        let names =
            regex!("(?i)^(?:until|wait_?(?:for|until)|expect)(?:_?(?:text|pattern|regex))?$");
        let wait = self.with_argument(self.handle.wait.as_ref(), names, text.into());
        let Some(wait) = wait else { return unmet("no wait takes a text to wait for") };
        self.pending.request_wait(&wait, length)
    }

    /// Sends `line` and a newline, and closes stdin.
    pub fn feed_the_last(&self, line: &str) -> Checked<Parts> {
        let names = regex!("(?i)^(?:(?:send_?)?eof|(?:close|end)_?(?:stdin|input))$");
        let input = self.with_argument(self.handle.input.as_ref(), names, true.into());
        let Some(input) = input else { return unmet("no argument closes a job's stdin") };
        self.pending.ask(&input, &Variables::default().with_input(line))
    }

    /// With `value` for the argument that has one of `names`, if its tool takes such a value.
    fn with_argument(
        &self,
        base: Option<&Operation>,
        names: &Regex,
        value: Value,
    ) -> Option<Operation> {
        let mut operation = base?.clone();
        let listed = self.tools.iter().find(|tool| tool["name"] == operation.tool)?;
        let fields = listed["inputSchema"]["properties"].as_object()?;
        let takes_it =
            |schema: &Value| jsonschema::validator_for(schema).is_ok_and(|it| it.is_valid(&value));
        let (name, _) =
            fields.iter().find(|(name, schema)| names.is_match(name) && takes_it(schema))?;
        operation.arguments.insert(name.clone(), value);
        Some(operation)
    }

    /// Sends `line` and a newline.
    pub fn feed(&self, line: &str) -> Checked<Parts> {
        let Some(input) = &self.handle.input else { return unmet("no tool writes to a job") };
        self.pending.ask(input, &Variables::default().with_input(line))
    }

    /// The list of all jobs, and the part of it that names this one.
    pub fn entry_in_the_list(&self) -> Checked<(Parts, Parts)> {
        let Some(list) = &self.handle.list else { return unmet("no call lists the jobs") };
        let list = self.pending.ask(list, &Variables::default())?;
        let entry = list.entry_of(&self.name().unwrap_or_default());
        Ok((list, entry))
    }

    /// Whether its handle is the id of its leader, or of a shell above that.
    pub fn is_named_by_pid(&self) -> bool {
        self.name().is_some_and(|name| self.has_the_pid(&name))
    }

    /// Reads and stops a job that does not exist: `decoy`, or else one like this one's name.
    pub fn ask_about_a_stranger(&self, decoy: Option<&Probe>) -> Checked<Vec<(String, Parts)>> {
        let own = self.pending.variables();
        let ask = |operation: &Operation| {
            let name = if operation.mentions("handle") { "handle" } else { "session" };
            let own = own.id(name).filter(|_| operation.mentions(name) && !operation.lists)?;
            let decoy = decoy.and_then(|decoy| decoy.pid).map(|it| OwnedId::of_probe(it.as_raw()));
            let stranger = Variables::default().with_id(name, decoy.unwrap_or(own.unlike()));
            let said = self.pending.ask(operation, &stranger);
            Some(said.map(|parts| (operation.tool.clone(), parts)))
        };
        let Handle { read, status, stop, .. } = &self.handle;
        [read].into_iter().chain(status).chain(stop.first()).filter_map(ask).collect()
    }
}

impl std::ops::Deref for Job {
    type Target = Running;

    fn deref(&self) -> &Running {
        &self.running
    }
}
