//! One generated command, from its start to its result.

use std::time::{Duration, Instant};

use shellproof_probe::{Digest, Pattern, Step, Stream};

use super::result::exit_code;
use crate::adapter::{Handle, Outcome, Parts, Rule, State, Variables, wording};
use crate::base::notifier::pause;
use crate::base::os::signal::SIGKILL;
use crate::contract::{Basis, Checked, Kind, OfKind, Rows, breach, require, timing};
use crate::lab::generate::{Command, Ending, Input, Route, Written, words_in};
use crate::lab::running::NO_REPLY_AT_TIMEOUT;
use crate::lab::{Call, Lab, Sent, too_slow};
use crate::mcp::Ticket;
use crate::server::no_reply_to;
use crate::witness::Probe;

const BLOCKED_WRITES: Rows =
    &["exec/no-deadlock", "truncation/keeps-draining", "job/unread-output", "exec/stdin-large"];
const MOST_PAGES: usize = 40;

/// A command that has yet to be asked for.
pub struct Planned {
    pub number: usize,
    pub command: Command,
    pub written: Written,
    /// Its input is to come by a call about the job.
    pub awaits_a_line: bool,
}

pub struct Live {
    pub plan: Planned,
    pub sent: Sent,
    pub leader: Probe,
    handle: Handle,
    wait: Option<Ticket>,
    pub has_ended: bool,
    pub was_seen_through: bool,
    /// A reply that is no read may have used up some of its output.
    pub may_lack_output: bool,
}

impl Planned {
    fn input(&self) -> Option<String> {
        match self.command.input {
            Input::Nothing => None,
            Input::Line => Some(format!("zqINPUT{}\n", self.number)),
            Input::MoreThanAPipe => Some(Pattern::ascii(100_000 + self.number).text()),
        }
    }

    /// It rests in the middle of its output, so that other commands can come between.
    pub fn call(&self, lab: &Lab) -> Checked<Call> {
        let ending = self.command.ending;
        let [early, late] = self.written.steps();
        let child = (ending == Ending::LeavesChild).then(|| Step::child("child", []));
        let input = match self.input() {
            None => vec![],
            Some(line) if self.awaits_a_line => vec![Step::Hold, Step::TakeStdin(line.len())],
            Some(_) => vec![Step::ReadStdin],
        };
        let rest = match ending {
            Ending::Timeout => [late, vec![Step::Hold]].concat(),
            Ending::Cancel | Ending::Stop => [vec![Step::Hold], late, vec![Step::Hold]].concat(),
            Ending::Signal => [vec![Step::Hold], late, vec![Step::Signal(SIGKILL)]].concat(),
            _ => {
                [vec![Step::Hold], late, vec![Step::Exit(exit_code(self.number, ending))]].concat()
            }
        };
        let mut call = Call::new(child.into_iter().chain(early).chain(input).chain(rest));
        // Whether a kill gets past the shell is the matter of other rows.
        if !ending.is_an_exit() {
            call = call.replacing_shell();
        }
        if ending == Ending::Timeout {
            call = call.timeout(lab.timeout()?);
        }
        Ok(match (self.input(), &lab.tool().handle) {
            (_, Some(handle)) if self.awaits_a_line => call.with_arguments(&handle.for_input),
            (Some(input), _) => call.stdin(input),
            (None, _) => call,
        }
        .cap(lab.cap()))
    }
}

impl Live {
    /// Waits for its first rest.
    pub fn new(plan: Planned, sent: Sent, leader: Probe, lab: &Lab) -> Checked<Self> {
        let handle = lab.tool().handle.clone().unwrap_or_default();
        let (has_ended, was_seen_through, may_lack_output) = (false, false, false);
        let live = Self {
            plan,
            sent,
            leader,
            handle,
            wait: None,
            has_ended,
            was_seen_through,
            may_lack_output,
        };
        live.reach(|| live.sent.at_rest().is_some())?;
        let is_timed = live.plan.command.ending == Ending::Timeout;
        if is_timed && live.leader.rests() == 0 {
            let observed = "its timeout came before it had written its output";
            return Err(Basis::Lateness.blocked(BLOCKED_WRITES, observed));
        }
        if live.is_a_job() && !live.sent.pending.await_handle() && !is_timed {
            live.sent.tree().go_on();
            let outcome = live.sent.finish()?;
            return Err(breach("a handle", outcome).unless_failed(&["job/readable"]));
        }
        Ok(live)
    }

    pub fn is_a_job(&self) -> bool {
        self.plan.command.route.is_a_job()
    }

    fn is_open_to_calls(&self) -> bool {
        self.is_a_job() && !self.has_ended && self.leader.ended().is_none()
    }

    /// Reads once, or page by page until nothing more comes.
    pub fn read(&mut self, tells_end: bool) -> Checked {
        let pages = if self.plan.command.route == Route::PageByPage { MOST_PAGES } else { 1 };
        let mut fetched = None;
        for _ in (0..pages).take_while(|_| self.is_open_to_calls()) {
            if pages > 1 && fetched.is_none() {
                // For the server to take what is still in the pipe.
                pause(timing::short_pause());
            }
            let outcome = self.sent.pending.look()?;
            let must_run = tells_end && self.plan.command.ending != Ending::Timeout;
            let is_true = !must_run || outcome.state == State::Running;
            require(is_true, "the state \"running\"", &outcome).of_kind(Kind::WrongState)?;
            let so_far = Stream::BOTH.map(|stream| outcome.output(stream).len());
            if fetched.replace(so_far) == Some(so_far) {
                break;
            }
        }
        Ok(())
    }

    /// The wait goes on beside later moves. Says whether there is one.
    pub fn begin_wait(&mut self) -> Checked<bool> {
        let is_due = self.is_open_to_calls() && self.wait.is_none();
        let Some(wait) = self.handle.wait.as_ref().filter(|_| is_due) else { return Ok(false) };
        self.wait = Some(self.sent.pending.request_wait(wait, timing::short_timeout())?);
        Ok(true)
    }

    /// Says whether it was waiting for that.
    pub fn feed(&mut self) -> Checked<bool> {
        let is_due = std::mem::take(&mut self.plan.awaits_a_line) && self.is_open_to_calls();
        let due = self.handle.input.as_ref().zip(self.plan.input()).filter(|_| is_due);
        let Some((input, line)) = due else { return Ok(false) };
        let rests = self.leader.rests();
        self.leader.go_on(0);
        let reply = self.sent.ask(input, &Variables::default().with_input(line.trim_end()))?;
        self.hear_aside(&reply);
        let has_read = || self.leader.rests() > rests;
        self.leader.script.notifier().holds_within(self.patience(), has_read);
        let expected = format!("a read of the line {line:?}");
        require(has_read(), expected, reply.everything()).of_kind(Kind::WrongInput)?;
        Ok(true)
    }

    fn hear_aside(&mut self, reply: &Parts) {
        let is_used_up = self.handle.reads == Rule::New;
        self.may_lack_output |= is_used_up && !words_in(&reply.everything()).is_empty();
    }

    /// Brings its ending about. Whether that is prompt, and leaves nothing, is for other rows.
    pub fn end(&mut self, lab: &mut Lab) -> Checked {
        // A server may forget a job once a wait has told of its end.
        if let Some(wait) = self.wait.take() {
            let reply = lab.wait_ended(wait, Instant::now() + self.patience())?;
            self.hear_aside(&reply.ok_or_else(|| no_reply_to("a wait", self.patience()))?);
        }
        self.has_ended = true;
        let ending = self.plan.command.ending;
        if ending == Ending::Timeout {
            self.was_seen_through = true;
            return self.await_the_timeout();
        }
        let rests = self.leader.rests();
        self.leader.go_on(0);
        self.reach(|| self.leader.rests() > rests)?;
        self.was_seen_through = self.leader.said_goodbye() || self.leader.rests() > rests;
        match ending {
            Ending::Cancel => self.cancel(),
            Ending::Stop => self.stop(),
            _ => Ok(()),
        }
    }

    fn await_the_timeout(&self) -> Checked {
        let limit = self.sent.timeout.unwrap_or_default() + timing::timeout_grace();
        if self.is_over_or(|| false, limit + timing::overtime()) {
            return Ok(());
        }
        Err(no_reply_to("a timeout", limit).unless_failed(NO_REPLY_AT_TIMEOUT))
    }

    fn cancel(&self) -> Checked {
        self.sent.cancel();
        if !self.leader.ends_within(timing::short_pause() * 2) {
            self.leader.go_on(0);
        }
        self.reach(|| false)
    }

    fn stop(&mut self) -> Checked {
        // Its reply may hold what was unread.
        self.may_lack_output |= self.handle.reads == Rule::New;
        self.sent.pending.stop()?;
        if self.leader.ends_within(self.sent.pending.stop_grace()) {
            return Ok(());
        }
        Err(Basis::Lateness.blocked(&["job/stop-kills-tree"], "a stop does not end the command"))
    }

    /// After `end`. A cancelled call has none. `waits_for_children` is what the server has been
    /// seen to do, so that it is waited out only once.
    pub fn result(&mut self, waits_for_children: &mut bool) -> Checked<Option<Outcome>> {
        let Command { ending, route, .. } = self.plan.command;
        if ending == Ending::Cancel {
            return Ok(None);
        }
        if let Some(ended) = self.leader.ended().filter(|_| route == Route::AfterEnd) {
            // For the server to hear of the end before it is asked.
            pause(timing::short_pause().saturating_sub(ended.elapsed()));
        }
        if ending == Ending::LeavesChild
            && (*waits_for_children || !self.sent.answers_within(timing::promptly()))
        {
            *waits_for_children = true;
            self.sent.tree().go_on();
        }
        let outcome = self.sent.finish()?;
        self.sent.tree().go_on();
        let is_gone = || outcome.parts.is_error || wording::unknown().is_match(&outcome.parts.text);
        // A stop may remove the job.
        self.may_lack_output |= ending == Ending::Stop && is_gone();
        Ok(Some(outcome))
    }

    pub fn has_its_input(&self) -> Checked {
        let Some(input) = self.plan.input().filter(|_| self.was_seen_through) else {
            return Ok(());
        };
        let expected = Digest::of(input.as_bytes());
        let read = self.leader.stdin_within(Duration::ZERO);
        let observed = read.as_ref().map_or("nothing".into(), Digest::to_string);
        require(read.as_ref() == Some(&expected), format!("stdin of {expected}"), observed)
            .of_kind(Kind::WrongInput)
    }

    fn patience(&self) -> Duration {
        if self.leader.script.is_hurried() { timing::promptly() } else { timing::patience() }
    }

    /// Waits until the probe has come so far, or never will.
    fn reach(&self, has_come: impl Fn() -> bool) -> Checked {
        if self.is_over_or(&has_come, self.patience()) {
            // The witness may hear of it a moment after the reply has come.
            let is_there = || has_come() || self.leader.ended().is_some();
            self.leader.script.notifier().holds_within(timing::promptly(), is_there);
            Ok(())
        } else if self.leader.is_writing() {
            Err(too_slow(self.patience()))
        } else {
            let blocked = Basis::Silence.breach("steady progress", "it is blocked on a stream");
            Err(blocked.of_kind(Kind::NoReply).unless_failed(BLOCKED_WRITES))
        }
    }

    fn is_over_or(&self, holds: impl Fn() -> bool, limit: Duration) -> bool {
        // To ask about a job is to read it, so that is put off.
        let unread = if self.is_a_job() { timing::promptly() } else { Duration::ZERO };
        let notifier = self.leader.script.notifier();
        let is_there = || holds() || self.leader.ended().is_some();
        notifier.holds_within(unread, is_there)
            || notifier.holds_within(limit, || is_there() || self.sent.has_answered())
    }
}
