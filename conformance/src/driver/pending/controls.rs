//! What can be done to a command while it is pending: ask about it, wait for it and end it.

use std::time::Duration;

use super::{Pending, Stage, lost};
use crate::adapter::{Operation, Outcome, Parts, Variables};
use crate::contract::{Checked, timing, undecided};
use crate::driver::job::Job;
use crate::mcp::{Answer, Ticket};
use crate::server::{Server, no_reply_to};

impl Pending {
    /// In whichever way the tool takes it: by its stop tool once there is a handle.
    pub fn cancel(&self) {
        let Some(server) = self.0.server.upgrade() else { return };
        if self.0.driver.tool().hands_back() {
            self.await_handle();
        }
        self.take_first_reply(&server);
        if self.is_following() {
            // A stop that fails shows in what the witness sees next.
            let _ = self.stop();
        } else {
            server.client().cancel(self.0.ticket.id);
        }
    }

    /// Uses each way of stopping until the tree has gone, and waits for the server to say so.
    pub fn stop(&self) -> Checked {
        let tool = self.0.driver.tool();
        let ways = tool.handle.as_ref().map_or(&[][..], |handle| &handle.stop);
        for (index, way) in ways.iter().enumerate() {
            if index > 0 && self.follow_for(timing::promptly(), || self.tree().has_ended()) {
                break;
            }
            self.ask(way, &Variables::default())?;
        }
        if ways.is_empty() {
            self.0.seat.close()?;
        }
        if let Stage::Following(job) = &mut *self.0.stage.borrow_mut() {
            job.note_stop();
        }
        if tool.can_stop() && tool.tells_end() {
            self.follow_for(self.stop_grace(), || self.has_ended());
        }
        Ok(())
    }

    pub fn cancel_grace(&self) -> Duration {
        if self.is_following() { self.stop_grace() } else { timing::timeout_grace() }
    }

    pub fn stop_grace(&self) -> Duration {
        let declared = self.0.driver.tool().handle.as_ref().and_then(|it| it.stop_grace_seconds);
        declared.map_or(timing::stop_grace(), Duration::from_secs)
    }

    /// Waits for the first reply, and says whether that named a job to follow.
    pub fn await_handle(&self) -> bool {
        self.0.server.upgrade().is_some_and(|server| {
            let notifier = &server.client().inbox.notifier;
            notifier.holds_within(timing::patience(), || self.take_first_reply(&server));
            self.is_following()
        })
    }

    /// Asks for the state and reads once, now, and gives what all replies so far come to.
    pub fn look(&self) -> Checked<Outcome> {
        let server = self.server()?;
        let Stage::Following(job) = &mut *self.0.stage.borrow_mut() else {
            return Err(undecided("there is no job to ask about"));
        };
        let has_status = self.0.driver.tool().handle.iter().any(|it| it.status.is_some());
        await_answer(&server, job)?;
        for of_state in has_status.then_some(true).into_iter().chain([false]) {
            job.ask(&server, of_state);
            await_answer(&server, job)?;
        }
        job.failure.as_ref().map_or_else(|| Ok(job.outcome()), |answer| Err(lost(answer)))
    }

    /// Sends a call about this command. `overrides` stand in for its own placeholders.
    pub fn request(&self, operation: &Operation, overrides: &Variables) -> Checked<Ticket> {
        let variables = self.variables().overridden_by(overrides);
        let params = self.0.driver.tool().params_of(operation, &variables);
        Ok(self.server()?.client().request("tools/call", params))
    }

    pub fn ask(&self, operation: &Operation, overrides: &Variables) -> Checked<Parts> {
        let ticket = self.request(operation, overrides)?;
        let patience = timing::patience() + self.stop_grace();
        match self.server()?.reply(ticket, ticket.sent + patience).map(|reply| reply.answer) {
            Some(answer @ (Answer::Lost(_) | Answer::Oversized)) => Err(lost(&answer)),
            Some(answer) => Ok(Parts::of(answer)),
            None => Err(no_reply_to(&operation.tool, patience)),
        }
    }

    pub fn request_wait(&self, operation: &Operation, length: Duration) -> Checked<Ticket> {
        self.request(operation, &Variables::default().with_wait(length))
    }

    pub fn close_session(&self) -> Checked {
        self.0.seat.close()
    }
}

fn await_answer(server: &Server, job: &mut Job) -> Checked {
    let is_answered = || {
        job.collect(server);
        !job.is_asking()
    };
    if server.client().inbox.notifier.holds_within(timing::patience(), is_answered) {
        return Ok(());
    }
    Err(no_reply_to("a read of the job", timing::patience()))
}
