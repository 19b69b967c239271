//! How often a service may still fail, and how long the next pause is.

use std::time::Duration;

use shellproof_config::Restart;

pub struct Budget {
    policy: Restart,
    /// Since the budget was last whole.
    pub failures: u64,
}

impl Budget {
    pub fn new(policy: Restart) -> Self {
        Self { policy, failures: 0 }
    }

    /// The pause before the next start, if there may be one. The run that failed `lasted` so long.
    pub fn spend(&mut self, lasted: Duration) -> Option<Duration> {
        let is_restored = self.policy.reset_after.given().is_some_and(|long| lasted >= long);
        self.failures = if is_restored { 0 } else { self.failures + 1 };
        let doublings = self.failures.saturating_sub(1).try_into().unwrap_or(u32::MAX);
        let delay = self.policy.delay().saturating_mul(2u32.saturating_pow(doublings));
        (is_restored || self.failures != self.policy.max_attempts)
            .then(|| delay.min(self.policy.max_delay()))
    }
}
