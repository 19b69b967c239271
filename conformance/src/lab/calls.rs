//! Runs probes through the tool under test.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Lab;
use super::server::silence;
use crate::adapter::{Form, Outcome, Parts, Request};
use crate::probe::{LEADER, Step, resting};
use crate::scratch::text_of;
use crate::text::shell_line;
use crate::timing;
use crate::verdict::{Basis, Checked, Stop, breach, skip, undecided};
use crate::wire::{Answer, Reply, Ticket};
use crate::witness::Seen;

pub const ONE_AT_A_TIME: &str =
    "the server takes one call at a time, so calls side by side were not tried";

/// A script for the probe, and how to ask for it.
#[derive(Clone, Default)]
pub struct Call {
    steps: Vec<Step>,
    /// Its `argv` holds the arguments after the script's name.
    request: Request,
    replaces_shell: bool,
    wants_progress: bool,
    /// A whole command, in place of the probe's own.
    verbatim: bool,
}

impl Call {
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: steps.into_iter().collect(), ..Self::default() }
    }

    /// A command that is not the probe.
    pub fn verbatim(argv: &[&str]) -> Self {
        Self { verbatim: true, ..Self::default() }
            .args(argv.iter().map(|word| word.to_string()).collect())
    }

    /// Wraps the probe in a command line, where `{}` stands for it.
    pub fn within(mut self, line: impl Into<String>) -> Self {
        self.request.line = Some(line.into());
        self
    }

    pub fn args(mut self, args: Vec<String>) -> Self {
        self.request.argv = args;
        self
    }

    /// Takes what `Lab::timeout` returned.
    pub fn timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.request.timeout = timeout.into();
        self
    }

    /// Takes what `Lab::cap` returned.
    pub fn cap(mut self, cap: impl Into<Option<usize>>) -> Self {
        self.request.cap = cap.into();
        self
    }

    pub fn stdin(mut self, stdin: impl Into<String>) -> Self {
        self.request.stdin = Some(stdin.into());
        self
    }

    pub fn directory(mut self, directory: &std::path::Path) -> Self {
        self.request.directory = Some(text_of(directory));
        self
    }

    pub fn env(mut self, env: impl IntoIterator<Item = (String, String)>) -> Self {
        self.request.env.extend(env);
        self
    }

    /// Sets an argument to any value at all, or with `None` leaves it out.
    pub fn raw(mut self, field: &str, value: Option<Value>) -> Self {
        self.request.raw.push((field.into(), value));
        self
    }

    /// In a shell tool, runs the probe with `exec`, so that no shell softens what it does.
    pub fn replacing_shell(self) -> Self {
        Self { replaces_shell: true, ..self }
    }

    pub fn with_progress(self) -> Self {
        Self { wants_progress: true, ..self }
    }
}

/// A call that has been sent.
#[derive(Clone)]
pub struct Sent {
    pub ticket: Ticket,
    pub script: String,
    resting: Vec<String>,
}

/// A call whose processes the witness has seen alive and at rest.
pub struct Running {
    sent: Sent,
    pub leader: Seen,
}

impl std::ops::Deref for Running {
    type Target = Sent;

    fn deref(&self) -> &Sent {
        &self.sent
    }
}

impl Lab<'_> {
    pub fn send(&mut self, call: Call) -> Checked<Sent> {
        let Call { steps, mut request, replaces_shell, wants_progress, verbatim } = call;
        let script = self.script(&steps)?;
        if !verbatim {
            request.argv.splice(..0, [self.probe(), script.clone()]);
            let arguments = &self.tool.arguments;
            let exec = replaces_shell && arguments.form == Form::Shell && !arguments.no_exec;
            let line = request.line.take().or(exec.then(|| "exec {}".into()));
            request.line = line.map(|line| line.replace("{}", &shell_line(&request.argv)));
        }
        let variables = self.server()?.saved.clone();
        let mut params = self.tool.params(&request, &variables);
        let client = &self.server()?.client;
        if wants_progress {
            params["_meta"] = json!({"progressToken": client.inbox.next_id()});
        }
        Ok(Sent {
            ticket: client.request("tools/call", params),
            script,
            resting: resting(LEADER, &steps),
        })
    }

    pub fn leader(&self, sent: &Sent) -> Option<Seen> {
        self.witness.named(&sent.script, LEADER).into_iter().next()
    }

    pub fn has_answered(&self, sent: &Sent) -> bool {
        self.server.as_ref().is_none_or(|server| server.has_answered(sent.ticket))
    }

    /// The leader, once every process of the script that comes to rest has done so.
    fn at_rest(&self, sent: &Sent) -> Option<Seen> {
        let rested = self.witness.select(|seen| seen.script == sent.script && seen.rests > 0);
        let all = sent.resting.iter().all(|name| rested.iter().any(|seen| seen.name == *name));
        self.leader(sent).filter(|_| all)
    }

    /// Waits up to `limit` for the call's processes. `None` means that they are still to come.
    pub fn await_start(&self, sent: &Sent, limit: Duration) -> Checked<Option<Running>> {
        let over = || (self.at_rest(sent).is_some() || self.has_answered(sent)).then_some(());
        if self.bell.within(limit, over).is_none() {
            return Ok(None);
        }
        // A server that answers at once, and runs the command later, is judged like any other.
        match self.bell.within(timing::moment(), || self.at_rest(sent)) {
            Some(leader) => Ok(Some(Running { sent: sent.clone(), leader })),
            None if self.leader(sent).is_some() => Err(undecided(format!(
                "the call ended before its processes were ready: {}",
                self.finish(sent)?
            ))),
            None => Err(never_ran(&self.finish(sent)?)),
        }
    }

    pub fn started(&self, sent: &Sent) -> Checked<Running> {
        let waited = timing::patience();
        self.await_start(sent, waited)?
            .ok_or_else(|| undecided(format!("the command was not ready within {waited:?}")))
    }

    pub fn start(&mut self, call: Call) -> Checked<Running> {
        let sent = self.send(call)?;
        self.started(&sent)
    }

    /// Starts a second call while `first` holds. If the server takes one call at a time, ends
    /// both and returns `None`.
    pub fn start_beside(&mut self, first: &Running, call: Call) -> Checked<Option<Running>> {
        let sent = self.send(call)?;
        if let Some(second) = self.await_start(&sent, timing::promptly() + timing::overtime())? {
            return Ok(Some(second));
        }
        self.end_tree(first);
        let second = self.started(&sent)?;
        self.end_tree(&second);
        // Only now, since such a server may hold back the first reply while the second call runs.
        self.finish(first)?;
        self.finish(&second)?;
        self.note = Some(ONE_AT_A_TIME.into());
        Ok(None)
    }

    /// Lets every process of the call go on from its `Hold`.
    pub fn end_tree(&self, sent: &Sent) {
        self.tree(sent).iter().for_each(|seen| seen.go_on(0));
    }

    pub fn reply_until(&self, sent: &Sent, deadline: Instant) -> Option<Reply> {
        self.server.as_ref()?.reply(sent.ticket, deadline)
    }

    pub fn outcome(&self, sent: &Sent, reply: Reply) -> Checked<Outcome> {
        if matches!(reply.answer, Answer::Lost(_) | Answer::Oversized) {
            return Err(breach("a reply to the call", reply.answer));
        }
        let (own_words, round_trip) = (self.own_words(), reply.at - sent.ticket.sent);
        Ok(Outcome::read(&self.tool.result, Parts::of(reply.answer), &own_words, round_trip))
    }

    /// The reply to a call that has no reason to take long.
    pub fn finish(&self, sent: &Sent) -> Checked<Outcome> {
        let patience = if self.hurried { timing::promptly() } else { timing::patience() };
        match self.reply_until(sent, Instant::now() + patience) {
            Some(reply) => self.outcome(sent, reply),
            None => Err(Basis::Silence.breach("a reply to the call", silence(patience))),
        }
    }

    /// The reply, which the contract wants no later than `bound` after `event`.
    pub fn finish_within(
        &self,
        sent: &Sent,
        bound: Duration,
        event: &str,
        at: Instant,
    ) -> Checked<Outcome> {
        match self.reply_until(sent, at + bound).filter(|reply| reply.at <= at + bound) {
            Some(reply) => self.outcome(sent, reply),
            None => Err(Basis::Lateness
                .breach(format!("a reply within {bound:?} of {event}"), "none by then")),
        }
    }

    /// Lets the leader exit, and requires a prompt reply.
    pub fn release(&self, running: &Running) -> Checked<Outcome> {
        let released = Instant::now();
        running.leader.go_on(0);
        self.finish_within(running, timing::promptly(), "the command's exit", released)
    }

    /// Waits for the call's timeout, and requires a reply within the grace.
    pub fn expire(&self, running: &Running, timeout: Duration) -> Checked<Outcome> {
        // The server's clock cannot have started later than the command did.
        self.finish_within(
            running,
            timing::timeout_grace(),
            "the deadline",
            running.leader.started + timeout,
        )
    }

    /// Runs a call to its end, and returns its leader too if there was one.
    pub fn attempt(&mut self, call: Call) -> Checked<(Outcome, Option<Seen>)> {
        let sent = self.send(call)?;
        let outcome = self.finish(&sent)?;
        Ok((outcome, self.leader(&sent)))
    }

    /// Runs a call that the check takes for granted: if it never ran, nothing can be decided.
    pub fn observe(&mut self, call: Call) -> Checked<(Outcome, Seen)> {
        match self.attempt(call)? {
            (outcome, Some(leader)) => Ok((outcome, leader)),
            (outcome, None) => Err(never_ran(&outcome)),
        }
    }

    pub fn run(&mut self, call: Call) -> Checked<Outcome> {
        Ok(self.observe(call)?.0)
    }

    /// Runs a call whose very running is what the check is about.
    pub fn observe_or_fail(&mut self, call: Call) -> Checked<(Outcome, Seen)> {
        match self.attempt(call)? {
            (outcome, Some(leader)) => Ok((outcome, leader)),
            (outcome, None) => Err(refusal(&outcome)
                .err()
                .unwrap_or_else(|| breach("the command runs", format!("it never ran: {outcome}")))),
        }
    }

    pub fn run_or_fail(&mut self, call: Call) -> Checked<Outcome> {
        Ok(self.observe_or_fail(call)?.0)
    }
}

/// Skips if the server's own policy turned the command down.
pub fn refusal(outcome: &Outcome) -> Checked {
    match outcome.sounds_like_policy {
        true => skip(format!(
            "the server's policy refused it; loosen that with --env or its arguments ({outcome})"
        )),
        false => Ok(()),
    }
}

fn never_ran(outcome: &Outcome) -> Stop {
    refusal(outcome).err().unwrap_or_else(|| undecided(format!("the probe never ran: {outcome}")))
}
