//! A healthcheck that is a probe, so that a row sees each attempt and chooses its result.

use super::{Dialling, Service, policy};
use crate::checks::prelude::*;

pub struct Checker {
    pub script: SavedScript,
    answered: usize,
    last_answer: Option<Instant>,
    /// After a longer gap, the server may have given up on an attempt that we meant to pass.
    usual_gap: Duration,
    was_slow: bool,
}

impl Checker {
    /// Each attempt takes `steps`, and then holds until it is answered.
    pub fn of(
        service: &mut Service,
        lab: &mut Lab,
        steps: &[Step],
        timeout: Duration,
    ) -> Checked<Self> {
        let script = lab.script(&[steps, &[Hold, ExitAsTold]].concat())?;
        let interval = Dialling::usual_interval(lab);
        let durations = policy(lab).durations;
        service.command.entry["healthcheck"] = json!({
            "command": format!("{} {script}", shell_word(&text_of(&lab.folder().probe()))),
            "interval": durations.express(interval),
            "timeout": durations.express(timeout),
        });
        let usual_gap = interval + timing::about();
        Ok(Self { script, answered: 0, last_answer: None, usual_gap, was_slow: false })
    }

    /// Has the next attempt exit with `code`. Returns false if `service` ends first.
    pub fn answer(&mut self, code: u8, service: &Probe) -> Checked<bool> {
        if self.answer_within(timing::patience(), code, service) {
            return Ok(true);
        }
        // Under load the server may end each attempt, for its slowness, before it has reported.
        let none = || {
            Basis::Lateness
                .breach("checks go on while the service runs", "no further one")
                .of_kind(Kind::Absent)
        };
        service.ended().map(|_| false).ok_or_else(none)
    }

    pub fn answer_within(&mut self, limit: Duration, code: u8, service: &Probe) -> bool {
        let next = || {
            let mut attempts =
                self.script.named(LEADER).into_iter().enumerate().skip(self.answered);
            attempts.find(|(_, attempt)| attempt.ended().is_none())
        };
        self.script
            .notifier()
            .holds_within(limit, || next().is_some() || service.ended().is_some());
        let next = next().filter(|_| service.ended().is_none());
        let Some((index, attempt)) = next else { return false };
        attempt.go_on(code);
        attempt.ends_within(timing::patience());
        self.was_slow |= self.is_overdue() || index > self.answered;
        (self.answered, self.last_answer) = (index + 1, Some(Instant::now()));
        true
    }

    /// What a breach rests on, if it follows from the answers that were given.
    pub fn basis(&self) -> Basis {
        if self.was_slow || self.is_overdue() { Basis::Lateness } else { Basis::Fact }
    }

    fn is_overdue(&self) -> bool {
        self.last_answer.is_some_and(|last| last.elapsed() > self.usual_gap)
    }
}
