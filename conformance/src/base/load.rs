//! How busy the machine's processors are.

use super::os::processor_ticks;

/// Counts from when it is made.
#[derive(Clone, Copy)]
pub struct Load(Option<[u64; 2]>);

impl Load {
    pub fn from_now() -> Self {
        Self(processor_ticks())
    }

    /// Whether a process may have had to wait long for its turn.
    pub fn is_full(self) -> bool {
        self.idle_share().is_some_and(|share| share < 0.05)
    }

    /// From 0 to 1. `None` where the system does not tell.
    pub fn idle_share(self) -> Option<f64> {
        let ([idle_then, all_then], [idle, all]) = self.0.zip(processor_ticks())?;
        Some(idle.saturating_sub(idle_then) as f64 / all.saturating_sub(all_then).max(1) as f64)
    }
}
