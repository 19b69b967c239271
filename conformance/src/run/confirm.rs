//! Tries again, on a quiet machine or else alone, whatever load could have caused.

use super::share::only_when_shared;
use super::{Progress, Runner, Task, Trial};
use crate::base::interrupt::interrupted;
use crate::contract::{Basis, undecided};

/// After this many checks in a row stay undecided alone, the trouble is not load.
const UNDECIDED_IN_A_ROW: usize = 3;

impl<'a> Runner<'a> {
    pub(super) fn confirm_doubts(&self, done: &mut [(Task<'a>, Trial)], progress: &Progress) {
        let mut quiet_trials = self.try_quietly(done, progress);
        let mut undecided_in_a_row = 0;
        for (task, first) in done {
            let is_doubtful = first.crowded_by.is_some()
                || first.basis().is_some_and(|basis| basis != Basis::Fact)
                || (first.is_undecided() && undecided_in_a_row < UNDECIDED_IN_A_ROW);
            if is_doubtful && !interrupted() {
                if let Some(second) = quiet_trials.remove(&task.index) {
                    confirm(first, second, "on a quiet machine");
                } else {
                    confirm(first, self.try_alone(*task, progress), "alone");
                }
                undecided_in_a_row = if first.is_undecided() { undecided_in_a_row + 1 } else { 0 };
            }
            if is_doubtful && interrupted() {
                first.result = Err(super::unfinished());
            } else if first.basis().is_some() {
                self.stop_at_breach_of(*task);
            }
        }
    }

    fn try_alone(&self, task: Task<'a>, progress: &Progress) -> Trial {
        let try_afresh = || {
            progress.add_task();
            self.try_once(task, progress, &mut None)
        };
        let trial = try_afresh();
        // A limit leaves the most room just after it has lifted.
        if trial.was_stalled && trial.is_undecided() && !interrupted() {
            return try_afresh();
        }
        trial
    }
}

/// Settles a doubtful first trial by a second, made `calmly`: alone, or on a quiet machine.
fn confirm(first: &mut Trial, mut second: Trial, calmly: &str) {
    let Err(doubt) = &first.result else { return };
    if let (Some(room), None) = (&first.crowded_by, second.basis()) {
        let reason = format!("{room}, and it failed only beside other checks: {doubt}");
        first.result = Err(undecided(reason));
        return;
    }
    let passed = second.result.is_ok();
    let note = match first.basis() {
        Some(Basis::Fact) => {
            format!("a process limit is near, so it was confirmed by running it {calmly}")
        }
        Some(Basis::Silence) if passed && first.evidence.is_shared => only_when_shared(doubt),
        Some(Basis::Silence) if passed => {
            first.result =
                Err(undecided(format!("it hung once, but passed when run {calmly}: {doubt}")));
            return;
        }
        Some(_) if passed => {
            format!("late beside other checks, but on time {calmly} (at first: {doubt})")
        }
        Some(_) if second.basis().is_some() => {
            format!("it rests on a time bound, so it was confirmed by running it {calmly}")
        }
        _ if second.is_undecided() => format!("also when run {calmly}"),
        _ => format!("decided by running it {calmly} (at first: {doubt})"),
    };
    second.add_note(&note);
    second.took += first.took;
    *first = second;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contract::{Checked, Stop};

    fn settle(first: Stop, alone: Checked) -> Trial {
        let mut first = Trial::of(Err(first));
        confirm(&mut first, Trial::of(alone), "alone");
        first
    }

    #[test]
    fn lateness_that_does_not_recur_passes_and_says_so() {
        let settled = settle(Basis::Lateness.breach("a", "b"), Ok(()));
        assert!(settled.result.is_ok() && settled.note.unwrap().contains("on time alone"));
    }

    #[test]
    fn a_hang_is_never_retried_into_a_pass() {
        assert!(settle(Basis::Silence.breach("a", "b"), Ok(())).is_undecided());
    }
}
