//! Tries again, with nothing else running, whatever load could have caused.

use super::share::only_when_shared;
use super::{Progress, Runner, Task, Trial};
use crate::base::interrupt::interrupted;
use crate::contract::{Basis, undecided};

/// After this many checks in a row stay undecided alone, the trouble is not load.
const UNDECIDED_IN_A_ROW: usize = 3;

impl<'a> Runner<'a> {
    pub(super) fn confirm_doubts(&self, done: &mut [(Task<'a>, Trial)], progress: &Progress) {
        let mut undecided_in_a_row = 0;
        for (task, first) in done {
            let is_doubtful = first.crowded_by.is_some()
                || first.basis().is_some_and(|basis| basis != Basis::Fact)
                || (first.is_undecided() && undecided_in_a_row < UNDECIDED_IN_A_ROW);
            if is_doubtful && !interrupted() {
                progress.add_task();
                confirm(first, self.try_once(*task, progress, &mut None));
                undecided_in_a_row = if first.is_undecided() { undecided_in_a_row + 1 } else { 0 };
            }
            if is_doubtful && interrupted() {
                first.result = Err(super::unfinished());
            } else if first.basis().is_some() {
                self.stop_at_breach_of(*task);
            }
        }
    }
}

/// Settles a doubtful first trial by a second, made with nothing else running.
fn confirm(first: &mut Trial, mut alone: Trial) {
    let Err(doubt) = &first.result else { return };
    if let (Some(room), None) = (&first.crowded_by, alone.basis()) {
        let reason = format!("{room}, and it failed only beside other checks: {doubt}");
        first.result = Err(undecided(reason));
        return;
    }
    let passed = alone.result.is_ok();
    let note = match first.basis() {
        Some(Basis::Fact) => {
            "a process limit is near, so it was confirmed by running it alone".into()
        }
        Some(Basis::Silence) if passed && first.evidence.is_shared => only_when_shared(doubt),
        Some(Basis::Silence) if passed => {
            first.result =
                Err(undecided(format!("it hung once, but passed when run alone: {doubt}")));
            return;
        }
        Some(_) if passed => {
            format!("late beside other checks, but on time alone (at first: {doubt})")
        }
        Some(_) if alone.basis().is_some() => {
            "it rests on a time bound, so it was confirmed by running it alone".into()
        }
        _ if alone.is_undecided() => "also when run alone".into(),
        _ => format!("decided by running it alone (at first: {doubt})"),
    };
    alone.add_note(&note);
    alone.took += first.took;
    *first = alone;
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::contract::{Checked, Stop};
    use crate::server::Evidence;

    fn settle(first: Stop, alone: Checked) -> Trial {
        let trial = |result| Trial {
            result,
            note: None,
            evidence: Evidence::default(),
            took: Duration::ZERO,
            crowded_by: None,
        };
        let mut first = trial(Err(first));
        confirm(&mut first, trial(alone));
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
