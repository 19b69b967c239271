//! Timings, and the one way in which they are summed up.

use std::time::Duration;

#[derive(Default)]
pub struct Samples(Vec<Duration>);

impl Samples {
    pub fn push(&mut self, sample: Duration) {
        self.0.push(sample);
    }

    /// In milliseconds, by nearest rank: the smallest sample that `percent` of all do not exceed.
    pub fn percentile(&self, percent: usize) -> f64 {
        let rank = (self.0.len() * percent).div_ceil(100).max(1);
        self.0.clone().select_nth_unstable(rank - 1).1.as_secs_f64() * 1000.0
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }
}

/// Takes turns, so that a change in the machine's speed falls on all alike. A further tenth of
/// the rounds comes first, as a warm-up.
pub fn interleave<const N: usize>(
    rounds: usize,
    mut contenders: [&mut dyn FnMut() -> anyhow::Result<Duration>; N],
) -> anyhow::Result<[Samples; N]> {
    let warm_up = rounds / 10;
    let mut samples = std::array::from_fn(|_| Samples::default());
    for round in 0..warm_up + rounds {
        for (contender, samples) in contenders.iter_mut().zip(&mut samples) {
            let elapsed = contender()?;
            if round >= warm_up {
                samples.push(elapsed);
            }
        }
    }
    Ok(samples)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_a_sample_of_the_nearest_rank() {
        let samples = Samples([40, 10, 30, 20].map(Duration::from_millis).into());
        assert_eq!([25, 26, 50, 99].map(|at| samples.percentile(at)), [10.0, 20.0, 20.0, 40.0]);
    }

    #[test]
    fn the_warm_up_is_left_out() {
        let mut round = 0;
        let mut count = || {
            round += 1;
            Ok(Duration::from_millis(round))
        };
        let [samples] = interleave(20, [&mut count]).unwrap();
        assert_eq!([samples.percentile(1), samples.percentile(100)], [3.0, 22.0]);
    }
}
