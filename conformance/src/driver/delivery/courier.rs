//! Has the tool run scripts for `sh`.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::script::{self, Parcel};
use crate::adapter::{Form, Outcome, Request};
use crate::base::notifier::pause;
use crate::base::sync::Semaphore;
use crate::contract::{Checked, timing, undecided};
use crate::driver::{Driver, Launcher, Order, Route, cores};
use crate::server::no_reply_to;

/// A delivery is as heavy on the processor as a start-up.
static SENDING: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores()));

pub struct Courier<'a, 'b> {
    launcher: &'a mut Launcher<'b>,
    driver: Driver,
}

impl<'a, 'b> Courier<'a, 'b> {
    pub fn new(launcher: &'a mut Launcher<'b>, driver: &Driver) -> Self {
        let mut driver = driver.clone();
        // With no probe to tell of a command's end, there would be no end to following it.
        if !driver.tool().tells_end() {
            driver.tool_mut().handle = None;
        }
        Self { launcher, driver }
    }

    pub fn declared_length(&self) -> Option<usize> {
        let tool = self.driver.tool();
        let is_a_line = matches!(tool.arguments.form, Form::Shell | Form::Words);
        let declared = tool.schema()["properties"][&tool.arguments.command]["maxLength"].as_u64();
        declared.filter(|_| is_a_line)?.try_into().ok()
    }

    /// The reply to the closing. An error is one that shorter commands might avoid.
    pub fn carry(&mut self, parcel: &Parcel, length: usize, lag: Duration) -> Checked<Outcome> {
        pause(lag);
        let _permit = SENDING.acquire();
        for part in parcel.parts(length) {
            let outcome = self.run(part)?;
            // Until results have been learnt, a heading such as "Errors:" reads as a refusal.
            if outcome.is_refusal() && !outcome.parts.everything().contains(script::STORED) {
                return Err(undecided(outcome));
            }
        }
        pause(lag);
        let closed = self.run(parcel.closing())?;
        if closed.parts.everything().contains(script::DAMAGED) {
            return Err(undecided(format!("it arrived damaged: {closed}")));
        }
        Ok(closed)
    }

    /// A command that is too long may end a server, or hang it.
    pub fn replace_a_spoilt_server(&mut self) {
        self.launcher.dismiss_if_unfit();
        if self.launcher.current().is_some_and(|server| server.death().is_some()) {
            self.launcher.dismiss();
        }
    }

    pub fn run(&mut self, script: String) -> Checked<Outcome> {
        let order = Order {
            request: Request { argv: vec!["sh".into(), "-c".into(), script], ..Request::default() },
            route: Route::Direct,
            script: None,
            is_bare: false,
            wants_progress: false,
            clears_up: false,
            is_beside_others: false,
            read_limit: 64 << 10,
            last_line: None,
        };
        let pending = self.driver.send(self.launcher.open()?, order)?;
        let ending = pending.ending_until(Instant::now() + timing::patience());
        ending
            .ok_or_else(|| no_reply_to("a call that delivers the probe", timing::patience()))?
            .outcome()
    }
}
