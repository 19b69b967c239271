//! The model of a restart policy: which runs of a service are followed by another.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Block, Dialling, Port, Service, policy, supervise};
use crate::checks::prelude::*;
use crate::lab::policy::{Restart, Sequel};

/// What most supervisors that tell the two apart call a long run.
const USUALLY_LONG: Duration = Duration::from_secs(1);
const FAILURES: [u8; 5] = [1, 3, 255, 137, 127];
/// In place of an exit code.
const DIE: u8 = 9;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RunEnding {
    #[default]
    Failure,
    Success,
    Signal,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Run {
    pub is_long: bool,
    pub ending: RunEnding,
}

/// After its `runs` the service fails at once, until it is given up.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Career {
    /// Its `max_attempts`.
    pub budget: usize,
    /// Whether it has a `reset_after`.
    pub resets: bool,
    /// Whether it has a healthcheck, which passes.
    pub gets_ready: bool,
    pub runs: Vec<Run>,
}

impl Career {
    pub fn goes_as_declared(&self, lab: &mut Lab) -> Checked {
        let (restart, durations) = (&policy(lab).restart, policy(lab).durations);
        let declared = restart.quick_exit_seconds.map(|quick| quick.0);
        let long = declared.unwrap_or(durations.nearest(timing::short_timeout()).max(USUALLY_LONG));
        let steps = [Hold, DieIfTold(DIE), ExitAsTold];
        let mut service = Service::new(lab, steps, Block::quick(self.budget))?;
        let allowed = service.starts_allowed.ok_or_else(|| undecided("--case names no budget"))?;
        if self.resets && declared.is_none() {
            service.command.entry["restart"]["reset_after"] = durations.express(long);
        }
        // A shell in between would not die, but exit with a code that a command may give too.
        let is_signalled = self.runs.iter().any(|run| run.ending == RunEnding::Signal);
        service.command.replaces_shell = is_signalled && policy(lab).shell;
        let port =
            self.gets_ready.then(|| Dialling::patient(lab).attach_to(&mut service)).transpose()?;
        port.iter().try_for_each(Port::open)?;
        let resets = self.resets || declared.is_some();
        let server = supervise(lab, &[&service])?;

        let mut counts = BTreeSet::from([0]);
        let runs = self.runs.iter().copied().chain(std::iter::repeat(Run::default()));
        for (attempt, run) in (1..).zip(runs) {
            let probe = service.start(&server, attempt)?;
            if run.is_long {
                pause_until(probe.started + long + timing::settle_time());
            }
            probe.go_on(match run.ending {
                RunEnding::Failure => FAILURES[(attempt - 1) % FAILURES.len()],
                RunEnding::Success => 0,
                RunEnding::Signal => DIE,
            });
            let next = counts.iter().flat_map(|count| counts_after(*count, run, resets, restart));
            let (alive, spent): (BTreeSet<_>, BTreeSet<_>) = next.partition(|it| *it < allowed);
            if spent.is_empty() && !alive.is_empty() {
                counts = alive;
                continue;
            }
            match service.starts_exactly(&server, attempt) {
                Err(Stop::Breach(_)) if !alive.is_empty() => counts = alive,
                // Under load, a run that was meant to be short may be long.
                Err(stop) if resets => return Err(stop.resting_on(Basis::Lateness)),
                judged => return judged,
            }
        }
        Ok(())
    }
}

/// What the count of failed runs may be after `run`. With none, the service has stopped.
fn counts_after(count: usize, run: Run, resets: bool, restart: &Restart) -> Vec<usize> {
    let is_too_quick = restart.quick_exit_seconds.is_some() && !run.is_long;
    let sequel = match run.ending {
        RunEnding::Success if !is_too_quick => restart.after_exit_0,
        RunEnding::Signal if !is_too_quick => restart.after_signal,
        _ => Sequel::Restart,
    };
    match (sequel, run.ending) {
        (Sequel::Stop, _) => vec![],
        // It may count as the first of the new budget.
        _ if resets && run.is_long => vec![0, 1],
        // No policy says whether a success is counted.
        (_, RunEnding::Success) if !is_too_quick => vec![0, count, count + 1],
        _ => vec![count + 1],
    }
}
