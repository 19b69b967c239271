//! Tries late checks again side by side, on a machine that is kept quiet and seen to be so.
//!
//! Such a check spends its time waiting for what does not come, so one after another they would
//! take longer than all the rest of the run.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::schedule::work_together;
use super::{Progress, Runner, Task, Trial};
use crate::base::headroom::Headroom;
use crate::base::interrupt::interrupted;
use crate::base::load::Ticks;
use crate::base::sync::lock;
use crate::checks::Tag;
use crate::contract::Basis;
use crate::driver::spare_half_the_cores;

/// With less of the processors' time unused during a trial, its breach is not believed.
const LEAST_IDLE_SHARE: f64 = 0.4;

impl<'a> Runner<'a> {
    /// The second trials that can be believed, by the index of their task.
    pub(super) fn try_quietly(
        &self,
        done: &[(Task<'a>, Trial)],
        progress: &Progress,
    ) -> BTreeMap<usize, Trial> {
        let mut late: Vec<_> =
            done.iter().filter(|(task, first)| only_waits(task, first)).collect();
        // A silence is the longest wait, and tasks are taken from the end.
        late.sort_by_key(|(_, first)| first.basis() == Some(Basis::Silence));
        let workers = self.jobs.min(late.len());
        let is_allowed = self.shares_servers && self.stops_at.is_none();
        // Checks would meet in a server that is already running, or at a lock that launches share.
        let may_interfere =
            !self.site.target.launches() || done.iter().any(|(_, first)| first.is_undecided());
        if workers < 2 || !is_allowed || may_interfere || Headroom::now().is_some() {
            return BTreeMap::new();
        }
        let _spared = spare_half_the_cores();
        let waiting = Mutex::new(late);
        let believed = Mutex::new(BTreeMap::new());
        work_together(workers, || {
            while let Some(began) = Ticks::now().filter(|_| !interrupted()) {
                let Some((task, _)) = lock(&waiting).pop() else { break };
                progress.add_task();
                let trial = self.try_once(*task, progress, &mut None);
                let idle_share = Ticks::now().map_or(0.0, |now| now.idle_share_since(began));
                if is_believed(&trial, idle_share) {
                    lock(&believed).insert(task.index, trial);
                }
            }
        });
        std::mem::take(&mut lock(&believed))
    }
}

fn only_waits(task: &Task, first: &Trial) -> bool {
    let is_a_load = task.check.has(Tag::Heavy) || task.check.has(Tag::Alone);
    match first.basis() {
        Some(Basis::Silence) => !task.check.has(Tag::Alone),
        Some(Basis::Lateness) => !is_a_load,
        Some(Basis::Fact) | None => false,
    }
}

/// Load cannot explain a pass.
fn is_believed(trial: &Trial, idle_share: f64) -> bool {
    trial.result.is_ok() || (trial.basis().is_some() && idle_share >= LEAST_IDLE_SHARE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contract::undecided;

    #[test]
    fn only_a_pass_is_believed_on_a_busy_machine() {
        let late = Trial::of(Err(Basis::Lateness.breach("a", "b")));
        assert!(is_believed(&late, 0.9) && !is_believed(&late, 0.1));
        assert!(is_believed(&Trial::of(Ok(())), 0.0));
        assert!(!is_believed(&Trial::of(Err(undecided("a"))), 1.0));
    }
}
