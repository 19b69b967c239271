//! The longest wait of inference, made beside the checks: whether a plain call is answered after
//! some seconds while its command runs on. Few tools do that, and for those the run starts again.

use shellproof_probe::Step;

use super::Runner;
use crate::adapter::Mapping;
use crate::base::interrupt::{carry_on, stop_early};
use crate::base::sync::lock;
use crate::contract::Checked;
use crate::infer::LONGEST_FIXED_WAIT;
use crate::lab::{Call, Lab};

impl Runner<'_> {
    /// What `work` gives, or `None` if one of `tools` may hand back jobs after all.
    pub(super) fn unless_jobs_come_late<T>(
        &self,
        tools: &[Mapping],
        work: impl FnOnce() -> T,
    ) -> Option<T> {
        let watch = || {
            let _busy = lock(self.bystander);
            let mut in_doubt = tools.iter().filter(|tool| tool.may_hand_back_late);
            // A try that failed leaves the doubt.
            let is_late = in_doubt.any(|tool| self.hands_back_late(tool).unwrap_or(true));
            is_late.then(stop_early).is_some()
        };
        std::thread::scope(|scope| {
            let watcher = std::thread::Builder::new().spawn_scoped(scope, watch).ok()?;
            let done = work();
            if watcher.join().unwrap_or(true) {
                carry_on();
                return None;
            }
            Some(done)
        })
    }

    fn hands_back_late(&self, tool: &Mapping) -> Checked<bool> {
        let mut lab = Lab::new(self.site, tool, &[])?;
        let sent = lab.send(Call::new([Step::Hold]))?;
        Ok(sent.reply_until(sent.sent_at() + LONGEST_FIXED_WAIT).is_some()
            && sent.leader().is_some_and(|leader| leader.ended().is_none()))
    }
}
