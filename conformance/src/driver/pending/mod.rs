//! A command from its request to the server's last word, however many requests that takes.

mod controls;

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::job::Job;
use super::session::Seat;
use super::{Driver, Order, refusal};
use crate::adapter::{Outcome, Parts, Variables};
use crate::contract::{Checked, Stop, breach, timing, undecided};
use crate::mcp::{Answer, Ticket};
use crate::server::{Server, no_reply_to};
use crate::witness::{SavedScript, Tree};

/// A command that has been asked for. A server that has been dismissed has nothing more to say.
#[derive(Clone)]
pub struct Pending(Rc<Command>);

struct Command {
    driver: Driver,
    server: Weak<Server>,
    order: Order,
    seat: Rc<Seat>,
    variables: Variables,
    ticket: Ticket,
    is_gated: bool,
    stage: RefCell<Stage>,
}

enum Stage {
    Asked,
    Following(Box<Job>),
    Answered(Box<Ending>),
    Taken,
}

/// The server's last word on a command.
pub struct Ending {
    pub at: Instant,
    /// Whether a JSON-RPC reply came, where an HTTP error or nothing might have.
    pub is_json_rpc: bool,
    outcome: Checked<Outcome>,
}

impl Ending {
    pub fn outcome(self) -> Checked<Outcome> {
        self.outcome
    }
}

fn lost(answer: &Answer) -> Stop {
    breach("a reply to the call", answer)
}

impl Pending {
    /// A probe behind `gate` takes its first step once the handle has come.
    pub(super) fn begin(
        driver: Driver,
        server: &Rc<Server>,
        order: Order,
        seat: Rc<Seat>,
        variables: Variables,
        ticket: Ticket,
        gate: Option<SavedScript>,
    ) -> Self {
        if let Some((script, handle)) = gate.as_ref().zip(driver.tool().handle.as_ref()) {
            let limit = handle.after() + timing::timeout_grace();
            script.notifier().holds_within(limit, || server.has_answered(ticket));
            script.admit();
        }
        let server = Rc::downgrade(server);
        let is_gated = gate.is_some();
        let stage = Stage::Asked.into();
        Self(Rc::new(Command { driver, server, order, seat, variables, ticket, is_gated, stage }))
    }

    pub fn sent_at(&self) -> Instant {
        let ticket = self.0.ticket;
        self.0.server.upgrade().map_or(ticket.sent, |server| server.client().sent_at(ticket))
    }

    /// The placeholders in the call that started it.
    pub fn variables(&self) -> Variables {
        match &*self.0.stage.borrow() {
            Stage::Following(job) => job.variables.clone(),
            _ => self.0.variables.clone(),
        }
    }

    pub fn has_ended(&self) -> bool {
        let Some(server) = self.0.server.upgrade() else { return true };
        self.take_first_reply(&server);
        match &mut *self.0.stage.borrow_mut() {
            Stage::Asked => false,
            Stage::Following(job) => {
                job.advance(&server);
                job.ended_at.is_some() || job.is_over()
            }
            Stage::Answered(_) | Stage::Taken => true,
        }
    }

    /// It can be taken once. Output that is left to fetch may take it past `deadline`.
    pub fn ending_until(&self, deadline: Instant) -> Option<Ending> {
        let server = self.0.server.upgrade()?;
        let mut held_since = None;
        if !self.follow_until(deadline, || self.has_ended() || self.holds_the_rest()) {
            return None;
        }
        if !self.has_ended() {
            held_since = Some(Instant::now());
            self.stop().ok()?;
        }
        self.fetch_the_rest(&server);
        let variables = self.is_following().then(|| self.variables());
        let mut ending = match self.0.stage.replace(Stage::Taken) {
            Stage::Answered(ending) => *ending,
            Stage::Following(job) => self.conclude(&job),
            Stage::Asked | Stage::Taken => return None,
        };
        ending.at = held_since.unwrap_or(ending.at);
        ending.outcome = self.clear_up(ending.outcome, variables);
        if let Ok(outcome) = &mut ending.outcome
            && self.tree().is_empty()
        {
            let Command { driver, order, .. } = &*self.0;
            let is_ours = server.launched().is_some();
            outcome.refusal = refusal::explain(driver.tool(), order, outcome, is_ours);
        }
        Some(ending)
    }

    /// Frees the session, and closes what is owed a close. `job` names the job, if there was one.
    fn clear_up(&self, outcome: Checked<Outcome>, job: Option<Variables>) -> Checked<Outcome> {
        self.0.seat.vacate(outcome.as_ref().is_ok_and(|it| !it.timed_out && !it.parts.is_error));
        let outcome = outcome?;
        // A timeout has to end the tree with no help.
        let clears_up = self.0.order.clears_up && !outcome.timed_out;
        if clears_up {
            self.0.seat.close()?;
        }
        let tool = self.0.driver.tool();
        let close = tool.handle.as_ref().and_then(|handle| handle.close.as_ref());
        let Some((close, job)) = close.zip(job).filter(|_| clears_up || self.has_left_nothing())
        else {
            return Ok(outcome);
        };
        let reply = self.ask(close, &job)?;
        Ok(match &close.result {
            Some(result) => outcome.with_code_of(&self.0.driver.read_as(result, reply)),
            None => outcome,
        })
    }

    fn has_left_nothing(&self) -> bool {
        self.tree().without_leader().has_ended()
            && self.tree().iter().all(|it| it.ends_within(timing::short_pause()))
    }

    fn server(&self) -> Checked<Rc<Server>> {
        self.0.server.upgrade().ok_or_else(|| undecided("the server has been dismissed"))
    }

    fn tree(&self) -> Tree {
        self.0.order.script.as_ref().map(SavedScript::tree).unwrap_or_default()
    }

    /// Says whether it has come.
    fn take_first_reply(&self, server: &Server) -> bool {
        let Command { driver, order, variables, ticket, is_gated, stage, .. } = &*self.0;
        if !matches!(*stage.borrow(), Stage::Asked) {
            return true;
        }
        let Some(reply) = server.reply(*ticket, Instant::now()) else { return false };
        let at = reply.at;
        let is_json_rpc = reply.answer.is_json_rpc();
        let first = match reply.answer {
            answer @ (Answer::Lost(_) | Answer::Oversized) => Err(lost(&answer)),
            answer => Ok(driver.read_as(&driver.tool().result, Parts::of(answer))),
        };
        let only_starts = driver.tool().handle.iter().any(|handle| handle.patiently.is_none());
        let shows_output =
            !only_starts && (!is_gated || first.iter().any(|it| it.output_size() > 0));
        let job = first.as_ref().ok().and_then(|first| {
            Job::named_in(first, at, driver, order, variables.clone(), shows_output)
        });
        stage.replace(match job {
            Some(job) => Stage::Following(job.into()),
            None => {
                let outcome =
                    first.map(|it| driver.as_shown(it.with_round_trip(at - self.sent_at())));
                Stage::Answered(Ending { at, is_json_rpc, outcome }.into())
            }
        });
        true
    }

    /// Whether only the leader's descendants keep the job running, and are now to be stopped.
    fn holds_the_rest(&self) -> bool {
        let holds = self.0.driver.tool().handle.iter().any(|handle| handle.holds_descendants);
        let leader = self.0.order.script.as_ref().and_then(SavedScript::leader);
        let has_left = leader.is_some_and(|it| {
            it.said_goodbye()
                && it.ended().is_some_and(|at| at.elapsed() > timing::settle_time() * 2)
        });
        holds && self.0.order.clears_up && has_left && self.is_following()
    }

    fn is_following(&self) -> bool {
        matches!(*self.0.stage.borrow(), Stage::Following(_))
    }

    fn follow_for(&self, limit: Duration, holds: impl FnMut() -> bool) -> bool {
        self.follow_until(Instant::now() + limit, holds)
    }

    /// As the notifier's wait, but it also wakes when the next question is due.
    fn follow_until(&self, deadline: Instant, mut holds: impl FnMut() -> bool) -> bool {
        let Some(server) = self.0.server.upgrade() else { return holds() };
        let due = || match &*self.0.stage.borrow() {
            Stage::Following(job) if !job.is_asking() && !job.is_over() => {
                Some(job.next_question_at())
            }
            _ => None,
        };
        server.client().inbox.notifier.holds_until(deadline, due, holds)
    }

    fn fetch_the_rest(&self, server: &Server) {
        let is_done = || match &mut *self.0.stage.borrow_mut() {
            Stage::Following(job) if job.ended_at.is_some() => {
                job.advance(server);
                job.is_over() || job.last_asked().elapsed() > timing::patience()
            }
            _ => true,
        };
        self.follow_for(timing::patience() * 8, is_done);
    }

    fn conclude(&self, job: &Job) -> Ending {
        let at = job.ended_at.unwrap_or_else(Instant::now);
        let outcome = match &job.failure {
            Some(answer) => Err(lost(answer)),
            None if job.is_asking() && job.ended_at.is_some() => {
                Err(no_reply_to("a read of the job", timing::patience()))
            }
            None => Ok(job.outcome().with_round_trip(at - self.sent_at())),
        };
        Ending { at, is_json_rpc: job.failure.is_none(), outcome }
    }
}
