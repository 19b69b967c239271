//! `--rate`: no second, or minute, holds more than so many requests.

use std::time::{Duration, Instant};

const MOST_IN_A_BURST: u32 = 8;
/// Requests do not all take equally long to arrive.
const MARGIN: f64 = 1.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    requests: u32,
    window: Duration,
}

impl Rate {
    /// How many checks can share it without waiting on each other at every step.
    pub fn checks_at_once(self) -> usize {
        (self.requests as usize / self.window.as_secs() as usize / 10).max(1)
    }

    /// Books the next free moment. `booked_until` is the schedule's only state.
    ///
    /// Requests are evenly spaced, but a part of the rate is kept for urgent ones to go early.
    pub(super) fn book(self, booked_until: &mut Instant, now: Instant, is_urgent: bool) -> Instant {
        let burst = (self.requests / 4).min(MOST_IN_A_BURST);
        let gap = self.window.mul_f64(MARGIN) / (self.requests - burst);
        let free = now.max(*booked_until);
        *booked_until = free + gap;
        let advance = if is_urgent { gap * burst } else { Duration::ZERO };
        free - advance.min(free - now)
    }
}

impl std::str::FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected N/s or N/m, where N is a whole number from 1";
        let (requests, seconds) = match text.split_once('/') {
            Some((requests, "s")) => (requests, 1),
            Some((requests, "m")) => (requests, 60),
            _ => return Err(EXPECTED),
        };
        let requests = requests.parse().ok().filter(|requests| *requests > 0).ok_or(EXPECTED)?;
        Ok(Self { requests, window: Duration::from_secs(seconds) })
    }
}

impl std::fmt::Display for Rate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.requests, if self.window.as_secs() == 1 { "s" } else { "m" })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn no_window_holds_too_many(
            requests in 1..40u32,
            wishes in proptest::collection::vec((0..30u64, any::<bool>()), 100),
        ) {
            let rate: Rate = format!("{requests}/s").parse().unwrap();
            let mut now = Instant::now();
            let mut booked_until = now;
            let mut moments = Vec::new();
            for (pause, is_urgent) in wishes {
                now += Duration::from_millis(pause * pause / 4);
                moments.push(rate.book(&mut booked_until, now, is_urgent));
            }
            moments.sort();
            for run in moments.windows(requests as usize + 1) {
                prop_assert!(run[requests as usize] - run[0] > rate.window);
            }
        }
    }
}
