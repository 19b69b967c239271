//! Makes the trials that need calm: side by side on a machine that is seen to be quiet, or alone.
//!
//! A late check spends its time waiting for what does not come, so one after another they would
//! take longer than all the rest of the run.

use super::decide::{Conditions, Seen};
use super::{Inquiry, Progress, Runner};
use crate::base::headroom::Headroom;
use crate::base::interrupt::interrupted;
use crate::base::load::Load;
use crate::base::notifier::pause;
use crate::contract::timing;

/// With less of the processors' time unused during a trial, the machine was not quiet.
const LEAST_IDLE_SHARE: f64 = 0.4;
/// After this many checks in a row stay undecided alone, the trouble is not load.
const UNDECIDED_IN_A_ROW: usize = 3;

impl<'a> Runner<'a> {
    pub(super) fn may_retry_side_by_side(&self) -> bool {
        // Checks would meet in a server that is already running.
        self.site.target.launches()
            && self.shares_servers
            && self.stops_at.is_none()
            && Headroom::now().is_none()
            && Load::from_now().idle_share().is_some()
    }

    pub(super) fn retry_quietly(&self, inquiry: &mut Inquiry<'a>, progress: &Progress) {
        let load = Load::from_now();
        self.add_trial(inquiry, progress, &mut None, |_| {
            if load.idle_share().unwrap_or(0.0) < LEAST_IDLE_SHARE {
                Conditions::Fresh
            } else {
                Conditions::Quiet
            }
        });
    }

    /// Whatever is still open.
    pub(super) fn retry_alone(&self, inquiries: &mut [Inquiry<'a>], progress: &Progress) {
        let mut undecided_in_a_row = 0;
        for inquiry in inquiries.iter_mut().filter(|inquiry| inquiry.is_open()) {
            if is_void(inquiry) && undecided_in_a_row >= UNDECIDED_IN_A_ROW {
                continue;
            }
            while inquiry.is_open() && !interrupted() {
                self.add_trial(inquiry, progress, &mut None, |_| Conditions::Alone);
            }
            undecided_in_a_row = if is_void(inquiry) { undecided_in_a_row + 1 } else { 0 };
        }
    }
}

/// Waits until the checks that still run only wait, or until there are none.
pub fn await_quiet(is_over: impl Fn() -> bool) {
    while !is_over() && !interrupted() {
        let load = Load::from_now();
        pause(timing::settle_time());
        if load.idle_share().unwrap_or(0.0) > 2.0 * LEAST_IDLE_SHARE {
            return;
        }
    }
}

pub fn is_void(inquiry: &Inquiry) -> bool {
    let is_void = |seen| matches!(seen, Seen::Void | Seen::Stalled);
    !inquiry.trials.is_empty() && inquiry.trials.iter().all(|trial| is_void(trial.seen()))
}
