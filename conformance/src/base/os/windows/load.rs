//! How much of the processors' time goes unused.

/// The machine's clock ticks since it was started.
#[derive(Clone, Copy)]
pub struct Ticks {
    idle: u64,
    all: u64,
}

impl Ticks {
    pub fn now() -> Option<Self> {
        // The kernel's time includes the idle time.
        super::sys::system_times().map(|[idle, kernel, user]| Self { idle, all: kernel + user })
    }

    /// From 0 to 1.
    pub fn idle_share_since(self, earlier: Self) -> f64 {
        let all = self.all.saturating_sub(earlier.all).max(1);
        self.idle.saturating_sub(earlier.idle) as f64 / all as f64
    }
}
