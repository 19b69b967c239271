//! The time that one check spends held back, which is not to count against its server.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::sync::lock;

#[derive(Clone, Default)]
pub struct Delays(Arc<Mutex<Record>>);

#[derive(Default)]
struct Record {
    past: Duration,
    holds: usize,
    held_since: Option<Instant>,
    /// The start of each stall that has not ended.
    stalls: Vec<Instant>,
    setbacks: Setbacks,
}

/// What a verdict has to be weighed against.
#[derive(Clone, Default)]
pub struct Setbacks {
    pub met_a_limit: bool,
    /// The longest that a message was held back while a command was under way.
    pub longest_stall: Duration,
    pub lost_session: bool,
    pub lost_session_under_way: bool,
    /// Why the check could not go on, whatever it made of that.
    pub dead_end: Option<String>,
}

impl Setbacks {
    pub fn has_a_lifted_stall(&self) -> bool {
        self.met_a_limit && !self.longest_stall.is_zero() && self.dead_end.is_none()
    }
}

/// While one exists, the check's deadlines move on with the clock.
pub struct Hold(Delays);

/// While one exists, a message is held back although a command is under way.
pub struct Stall(Delays, Instant);

impl Delays {
    pub fn hold(&self) -> Hold {
        let mut record = lock(&self.0);
        record.holds += 1;
        record.held_since.get_or_insert_with(Instant::now);
        Hold(self.clone())
    }

    pub fn stall(&self, since: Instant) -> Stall {
        lock(&self.0).stalls.push(since);
        Stall(self.clone(), since)
    }

    /// Holds that overlap count once.
    pub fn total(&self) -> Duration {
        let record = lock(&self.0);
        record.past + record.held_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn note(&self, change: impl FnOnce(&mut Setbacks)) {
        change(&mut lock(&self.0).setbacks);
    }

    pub fn setbacks(&self) -> Setbacks {
        let record = lock(&self.0);
        let unended = record.stalls.iter().map(Instant::elapsed);
        let longest_stall = unended.fold(record.setbacks.longest_stall, Duration::max);
        Setbacks { longest_stall, ..record.setbacks.clone() }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut record = lock(&self.0.0);
        record.holds -= 1;
        if record.holds == 0
            && let Some(since) = record.held_since.take()
        {
            record.past += since.elapsed();
        }
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        let mut record = lock(&self.0.0);
        if let Some(place) = record.stalls.iter().position(|since| *since == self.1) {
            record.stalls.swap_remove(place);
        }
        record.setbacks.longest_stall = record.setbacks.longest_stall.max(self.1.elapsed());
    }
}
