//! Runs one check once, and discounts what the machine's own trouble could explain.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::share::Spare;
use super::{Progress, Runner, Task};
use crate::base::headroom::Headroom;
use crate::base::trouble;
use crate::contract::{Basis, Checked, Stop, undecided};
use crate::lab::{Generation, Route};
use crate::server::Evidence;

pub struct Trial {
    pub result: Checked,
    pub note: Option<String>,
    pub evidence: Evidence,
    pub took: Duration,
    /// A process limit that the checks beside this breach may have used up for a moment.
    pub crowded_by: Option<Headroom>,
    /// Whether a rate limit held a message back while a command was under way, and then lifted.
    pub was_stalled: bool,
}

impl Trial {
    #[cfg(test)]
    pub fn of(result: Checked) -> Self {
        let evidence = Evidence::default();
        let took = Duration::ZERO;
        Self { result, note: None, evidence, took, crowded_by: None, was_stalled: false }
    }

    pub fn basis(&self) -> Option<Basis> {
        match &self.result {
            Err(Stop::Breach(breach)) => Some(breach.basis),
            _ => None,
        }
    }

    pub fn add_note(&mut self, note: &str) {
        self.note = Some(self.note.take().map_or(note.into(), |own| format!("{note}; {own}")));
    }

    pub fn is_undecided(&self) -> bool {
        matches!(self.result, Err(Stop::Undecided(_)))
    }
}

impl<'a> Runner<'a> {
    /// By each of its routes, up to the first that finds something wrong.
    pub(super) fn try_once(
        &self,
        task: Task<'a>,
        progress: &Progress,
        spare: &mut Option<Spare<'a>>,
    ) -> Trial {
        progress.during(&task.check.id, || {
            let (first, others) = task.routes().split_first().expect("there is always a route");
            let mut trial = self.try_sharing(*first, task, spare);
            for route in others {
                if trial.basis().is_some() || trial.is_undecided() {
                    break;
                }
                let mut next = self.try_sharing(*route, task, spare);
                next.took += trial.took;
                if next.basis().is_some() || next.is_undecided() {
                    next.add_note("only through the handle");
                    trial = next;
                } else if trial.result.is_ok() {
                    trial.took = next.took;
                } else {
                    trial = next;
                }
            }
            trial
        })
    }

    /// It uses up the spare, and leaves one only after a pass.
    pub(super) fn try_by(
        &self,
        route: Route,
        task: Task<'a>,
        spare: &mut Option<Spare<'a>>,
    ) -> Trial {
        let check = task.check;
        let started = Instant::now();
        let mut note = None;
        let mut was_stalled = false;
        let mut evidence = Evidence::default();
        let run = || {
            // From the id, so that a check gets the same cases when it is run alone.
            let seed = check.id.bytes().fold(self.generation.seed, |seed, byte| {
                seed.wrapping_mul(31).wrapping_add(byte.into())
            });
            let generation = Generation { seed, ..self.generation.clone() };
            let mut lab = self.lab_for(task, spare)?.generating(generation);
            lab.switch_route(route);
            let result = (check.run)(&mut lab);
            let result = super::setbacks::weigh(result, &mut lab);
            note = lab.take_note();
            was_stalled = lab.bell().delays().setbacks().has_a_lifted_stall();
            evidence = lab.evidence();
            // While the check's processes still take up their room.
            self.discount_trouble(result, started)?;
            *spare = self.hand_on(lab, task);
            Ok(())
        };
        let result = catch_unwind(AssertUnwindSafe(run))
            .unwrap_or_else(|_| Err(undecided("the check panicked; this is a bug in shellproof")));
        Trial { result, note, evidence, took: started.elapsed(), crowded_by: None, was_stalled }
    }

    /// What was seen while the machine was short of something says nothing about the server.
    fn discount_trouble(&self, result: Checked, started: Instant) -> Checked {
        if let Some(cause) = trouble::since(started) {
            return Err(undecided(cause));
        }
        if let Some(room) = Headroom::now().filter(Headroom::is_used_up) {
            return Err(undecided(room));
        }
        let target = &self.site.target;
        let inherits_tmpdir =
            target.launches() && target.env.iter().all(|(name, _)| name != "TMPDIR");
        if let Err(breach @ Stop::Breach(_)) = &result
            && inherits_tmpdir
            && let Err(error) = tempfile::tempfile().and_then(|mut file| file.write_all(b"\n"))
        {
            let folder = std::env::temp_dir();
            return Err(undecided(format!(
                "TMPDIR ({}) is not writable, and the server may need it: {error}; {breach}",
                folder.display()
            )));
        }
        result
    }
}
