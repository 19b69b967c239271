//! Times commands that take more than one request, through the driver that the checks use.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::workload::Workload;
use crate::lab::{Lab, Sent};

/// From the first request to the last byte of output, with `in_flight` commands at once.
pub fn call(
    lab: &mut Lab,
    workload: &Workload,
    calls: usize,
    in_flight: usize,
) -> anyhow::Result<Duration> {
    let started = Instant::now();
    let mut running: VecDeque<Sent> = VecDeque::new();
    let mut outcomes = Vec::new();
    for _ in 0..calls {
        if running.len() == in_flight {
            outcomes.extend(running.pop_front().map(|sent| sent.finish()));
        }
        running.push_back(lab.send(workload.call.clone())?);
    }
    outcomes.extend(running.iter().map(Sent::finish));
    let took = started.elapsed();
    outcomes.into_iter().try_for_each(|outcome| Workload::verify(&outcome?))?;
    Ok(took)
}
