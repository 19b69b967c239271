//! Nothing is timed on Windows, where `shellproof bench` refuses to start.

use std::fs::File;
use std::time::Duration;

pub const ENVIRONMENT: [(&str, &str); 0] = [];

pub enum Floor {}

pub struct FloorRun {
    pub took: Duration,
    pub bytes: u64,
}

impl Floor {
    pub fn new(_words: &[String]) -> anyhow::Result<Self> {
        anyhow::bail!("the floor needs POSIX")
    }

    pub fn run(&mut self) -> anyhow::Result<FloorRun> {
        match *self {}
    }

    pub fn run_in_parallel(&self, _runs: usize, _threads: usize) -> anyhow::Result<Duration> {
        match *self {}
    }
}

/// The read that follows waits instead.
pub fn is_readable_within(_: &File, _milliseconds: u8) -> bool {
    true
}
