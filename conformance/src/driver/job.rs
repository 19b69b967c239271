//! Follows a handle: asks until the job has ended, then fetches the rest of its output.
//!
//! It never blocks. It also never reads while the probe is writing, so that what a server keeps
//! and what it drops does not depend on a race.

use std::time::Instant;

use serde_json::Value;
use shellproof_probe::Stream;

use super::{Driver, Order};
use crate::adapter::{Handle, Operation, Outcome, OwnedId, Parts, Rule, State, Variables};
use crate::base::load::Load;
use crate::contract::timing;
use crate::mcp::{Answer, Reply, Ticket};
use crate::server::Server;
use crate::witness::SavedScript;

/// A read that brings less output than this has not been cut to a page.
const SMALLEST_PAGE: usize = 256;
/// A background job may keep a terminal from ever standing still.
const MOST_RESTLESS_READS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
enum Question {
    Read,
    /// The second half of a read, where each stream takes a call.
    ReadStderr,
    Status,
}

pub struct Job {
    driver: Driver,
    handle: Handle,
    pub variables: Variables,
    script: Option<SavedScript>,
    read_limit: usize,
    last_line: Option<String>,
    began: Instant,
    load: Load,
    opening: Parts,
    /// The replies that hold its output.
    pages: Vec<Outcome>,
    /// The first half of a read whose second is still to come.
    stdout_alone: Option<Outcome>,
    fetched: usize,
    reads_since_the_end: usize,
    /// The last reply about its state.
    standing: Outcome,
    /// When the server was first seen to call it ended.
    pub ended_at: Option<Instant>,
    asking: Option<(Question, Ticket)>,
    last_asked: Instant,
    /// The last read may have left output behind.
    has_more: bool,
    was_stopped: bool,
    has_heard_status: bool,
    /// Why no more can be learnt.
    pub failure: Option<Answer>,
}

impl Job {
    /// The job that `first` names, if more is to be learnt about it.
    pub fn named_in(
        first: &Outcome,
        at: Instant,
        driver: &Driver,
        order: &Order,
        variables: Variables,
        shows_output: bool,
    ) -> Option<Self> {
        let handle = driver.tool().handle.clone()?;
        let mut variables = handle.variables_after(&first.parts, variables);
        variables.id("handle")?;
        let has_ended = first.state == State::Ended && first.shows_codes;
        let is_complete = handle.reads == Rule::Everything || handle.repeats_start;
        let needs_no_read = has_ended
            && (driver.tool().shows_a_screen()
                || (is_complete && first.output_size() < SMALLEST_PAGE));
        if needs_no_read || (first.parts.is_error && first.state != State::Running) {
            return None;
        }
        let given = handle.cursor.as_ref().and_then(|source| source.read(&first.parts));
        let counts = shows_output && !is_complete && (given.is_some() || handle.cursor.is_none());
        if counts {
            handle.move_cursors(&first.parts, &mut variables);
        }
        Some(Self {
            driver: driver.clone(),
            handle,
            variables,
            script: order.script.clone(),
            read_limit: order.read_limit,
            last_line: order.last_line.clone(),
            began: at,
            load: Load::from_now(),
            opening: first.parts.clone(),
            pages: Vec::from_iter(counts.then(|| first.clone())),
            stdout_alone: None,
            fetched: 0,
            reads_since_the_end: 0,
            standing: first.clone(),
            ended_at: has_ended.then_some(at),
            asking: None,
            last_asked: at,
            has_more: true,
            was_stopped: false,
            has_heard_status: false,
            failure: None,
        })
    }

    pub fn is_over(&self) -> bool {
        self.failure.is_some() || (self.ended_at.is_some() && !self.has_more)
    }

    pub fn is_asking(&self) -> bool {
        self.asking.is_some()
    }

    pub fn last_asked(&self) -> Instant {
        self.last_asked
    }

    pub fn note_stop(&mut self) {
        self.was_stopped = true;
    }

    /// Takes an answer if one has come, and asks the next question if it is time.
    pub fn advance(&mut self, server: &Server) {
        self.collect(server);
        if self.asking.is_none() && !self.is_over() && Instant::now() >= self.next_question_at() {
            let lacks_an_id = !self.has_heard_status && self.handle.lacks_an_id(&self.variables);
            self.ask(server, self.ended_at.is_none() || lacks_an_id);
        }
    }

    /// Asks for the state if `of_state`, and otherwise for output. One tool may give both.
    pub fn ask(&mut self, server: &Server, of_state: bool) {
        let question = if of_state && self.handle.status.is_some() {
            Question::Status
        } else {
            Question::Read
        };
        self.send(server, question);
        self.last_asked = Instant::now();
    }

    fn send(&mut self, server: &Server, question: Question) {
        let params = self.driver.tool().params_of(self.operation(question), &self.variables);
        self.asking = Some((question, server.client().request("tools/call", params)));
    }

    pub fn collect(&mut self, server: &Server) {
        if let Some((question, ticket)) = self.asking
            && let Some(reply) = server.reply(ticket, Instant::now())
        {
            self.asking = None;
            self.hear(question, reply);
            if self.stdout_alone.is_some() && self.failure.is_none() {
                self.send(server, Question::ReadStderr);
            }
        }
    }

    pub fn next_question_at(&self) -> Instant {
        let leader = self.script.as_ref().map(SavedScript::leader);
        let tells_end = self.driver.tool().tells_end();
        // Soon after the event, and then less and less often.
        let since = |event: Instant| {
            let waited = self.last_asked.saturating_duration_since(event);
            self.last_asked + (waited / 4).min(timing::settle_time() / 2)
        };
        match leader {
            _ if self.ended_at.is_some() && tells_end => self.last_asked,
            _ if self.ended_at.is_some() => self.last_asked + timing::short_pause() * 2,
            None => since(self.began),
            // A shell that has yet to start the command may well look idle.
            Some(None) if self.handle.id.is_none() && self.last_asked == self.began => {
                self.began + timing::promptly()
            }
            Some(None) => self.last_asked + timing::settle_time(),
            Some(Some(leader)) => match leader.ended() {
                Some(ended) if tells_end => since(ended),
                Some(ended) => ended + timing::short_pause() * 2,
                None if leader.is_at_rest() => self.last_asked + timing::settle_time(),
                None if self.handle.status.is_some() => self.last_asked + timing::settle_time(),
                // A server may need a read before it takes any more from the pipe.
                None => self.last_asked + timing::promptly() + timing::overtime(),
            },
        }
    }

    /// What the replies so far come to.
    pub fn outcome(&self) -> Outcome {
        let mut outcome = self.standing.clone().joined_with(&self.pages);
        outcome.tells_status = self.driver.tool().tells_end() || outcome.state == State::Ended;
        outcome.opening = Some(self.opening.clone());
        self.driver.as_shown(outcome)
    }

    fn operation(&self, question: Question) -> &Operation {
        let special = match question {
            Question::Read => &None,
            Question::ReadStderr => &self.handle.read_stderr,
            Question::Status => &self.handle.status,
        };
        special.as_ref().unwrap_or(&self.handle.read)
    }

    fn hear(&mut self, question: Question, reply: Reply) {
        if matches!(reply.answer, Answer::Lost(_) | Answer::Oversized) {
            self.failure = Some(reply.answer);
            return;
        }
        let operation = self.operation(question);
        let mut parts = Parts::of(reply.answer);
        if operation.lists {
            parts =
                parts.entry_of(self.variables.id("handle").map_or(&Value::Null, OwnedId::value));
        }
        let mut outcome = self.driver.read_as(self.driver.tool().result_of(operation), parts);
        if let Some(stdout) = self.stdout_alone.take() {
            self.handle.move_stderr_cursor(&outcome.parts, &mut self.variables);
            outcome = stdout.with_stderr_of(outcome);
        } else if question == Question::Read && self.handle.read_stderr.is_some() {
            self.stdout_alone = Some(outcome);
            return;
        }
        if question == Question::Status {
            self.handle.save_ids(&outcome.parts, &mut self.variables);
            self.has_heard_status = true;
        }
        let tells_state = question == Question::Status || self.handle.status.is_none();
        // A server may forget a job once it has told of its end.
        let is_afterthought = self.ended_at.is_some() && tells_state;
        if self.ended_at.is_none() && tells_state {
            self.ended_at = self.means_ended(&outcome).then_some(reply.at);
            self.standing = outcome.clone();
        }
        if question != Question::Status {
            self.keep(outcome, is_afterthought);
            self.has_more = self.has_more || self.may_have_output_on_its_way();
        }
    }

    /// Where nothing tells of the end, output that stands still may only be waiting for its turn.
    fn may_have_output_on_its_way(&self) -> bool {
        let leader = self.script.as_ref().and_then(SavedScript::leader);
        let lacks = |line: &String| {
            let outcome = self.outcome();
            !Stream::BOTH.iter().any(|stream| outcome.has(*stream, line))
        };
        !self.driver.tool().tells_end()
            && self.ended_at.is_some_and(|at| at.elapsed() < timing::promptly())
            && leader.is_some_and(|it| it.said_goodbye())
            && self.last_line.as_ref().is_some_and(lacks)
    }

    fn means_ended(&self, outcome: &Outcome) -> bool {
        let has_had_its_chance = || {
            // On a full machine a shell may take seconds to start the probe.
            let is_held_up = self.script.is_some() && self.load.is_full();
            let chance = if is_held_up { timing::timeout_grace() * 2 } else { timing::promptly() };
            self.was_stopped || self.began.elapsed() >= chance
        };
        match outcome.state {
            State::Running => false,
            State::Ended => true,
            State::Untold if outcome.parts.is_error => true,
            State::Untold => match self.script.as_ref().and_then(SavedScript::leader) {
                Some(leader) => leader.ended().is_some_and(|ended| ended < self.last_asked),
                None => has_had_its_chance(),
            },
        }
    }

    fn keep(&mut self, page: Outcome, is_afterthought: bool) {
        let size = page.output_size();
        let is_a_repeat = self.pages.last().is_some_and(|last| match self.handle.reads {
            Rule::Everything => last.output_size() == size,
            Rule::New | Rule::Cursor => last.parts.text == page.parts.text,
        });
        self.handle.move_cursors(&page.parts, &mut self.variables);
        self.fetched += size;
        // Where nothing tells of the end, the output has ended when it stands still.
        self.reads_since_the_end += usize::from(self.ended_at.is_some());
        let stands_still = self.driver.tool().tells_end()
            || size == 0
            || is_a_repeat
            || self.reads_since_the_end > MOST_RESTLESS_READS;
        let is_paged = self.handle.reads != Rule::Everything && size >= SMALLEST_PAGE;
        self.has_more = self.ended_at.is_none()
            || ((is_paged || !stands_still) && self.fetched < self.read_limit);
        let is_news = size > 0 || page.admits_loss() || !page.has_places();
        if is_afterthought && size == 0 && !page.admits_loss() && !self.pages.is_empty() {
            return;
        }
        if self.handle.reads == Rule::Everything {
            self.pages.clear();
        }
        // Of replies that bring nothing, the last stands for all.
        if self.pages.len() > 1 && is_a_repeat && size == 0 {
            self.pages.pop();
        }
        if is_news || self.pages.is_empty() {
            self.pages.push(page);
        }
    }
}
