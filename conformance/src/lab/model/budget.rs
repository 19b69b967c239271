//! Keeps a very long history from holding up the run on a server that takes seconds for each command.

use std::time::{Duration, Instant};

/// Every command is charged as much as the quickest took, which load changes least.
pub struct Budget {
    limit: Duration,
    commands: u32,
    quickest: Duration,
    last_start: Option<Instant>,
}

impl Budget {
    pub fn of(limit: Duration) -> Self {
        Self { limit, commands: 0, quickest: Duration::MAX, last_start: None }
    }

    pub fn unlimited() -> Self {
        Self::of(Duration::MAX)
    }

    pub fn allows_a_start(&mut self, now: Instant) -> bool {
        if let Some(last) = self.last_start.replace(now) {
            self.commands += 1;
            self.quickest = self.quickest.min(now - last);
        }
        self.quickest.saturating_mul(self.commands) <= self.limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts_allowed(seconds_of: impl Fn(usize) -> u64) -> usize {
        let (mut budget, mut now) = (Budget::of(Duration::from_secs(20)), Instant::now());
        let is_allowed = |command: &usize| {
            let is_allowed = budget.allows_a_start(now);
            now += Duration::from_secs(seconds_of(*command));
            is_allowed
        };
        (0..100).take_while(is_allowed).count()
    }

    #[test]
    fn only_a_server_that_is_always_slow_uses_it_up() {
        assert_eq!(starts_allowed(|_| 2), 11);
        assert_eq!(starts_allowed(|command| if command == 3 { 0 } else { 2 }), 100);
    }
}
