//! How much of the processors' time goes unused.

/// The machine's clock ticks since it was started.
#[derive(Clone, Copy)]
pub struct Ticks {
    idle: u64,
    all: u64,
}

impl Ticks {
    /// `None` where there is no `/proc`.
    pub fn now() -> Option<Self> {
        Self::parse(&std::fs::read_to_string("/proc/stat").ok()?)
    }

    /// Time spent waiting for a disk, or taken by a hypervisor, is not idle.
    fn parse(stat: &str) -> Option<Self> {
        // The columns after the eighth are counted in the first two.
        let columns = stat.strip_prefix("cpu ")?.split_whitespace().take(8);
        let ticks: Vec<u64> = columns.map_while(|it| it.parse().ok()).collect();
        Some(Self { idle: *ticks.get(3)?, all: ticks.iter().sum() })
    }

    /// From 0 to 1.
    pub fn idle_share_since(self, earlier: Self) -> f64 {
        let all = self.all.saturating_sub(earlier.all).max(1);
        self.idle.saturating_sub(earlier.idle) as f64 / all as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stolen_time_and_waits_for_a_disk_count_as_load() {
        let before = Ticks::parse("cpu  100 0 50 800 0 0 0 0 90 0\ncpu0 1 2 3 4").unwrap();
        let after = Ticks::parse("cpu  120 0 50 825 25 0 0 30 110 0\ncpu0 1 2 3 4").unwrap();
        assert_eq!(after.idle_share_since(before), 0.25);
        assert_eq!(before.idle_share_since(before), 0.0);
    }
}
