//! `--time-scale`, which stretches every allowance of time.

use std::sync::OnceLock;
use std::time::Duration;

static SCALE: OnceLock<f64> = OnceLock::new();

pub fn set_scale(scale: f64) {
    let _ = SCALE.set(scale);
}

pub fn scale() -> f64 {
    *SCALE.get().unwrap_or(&1.0)
}

pub fn scaled(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds).mul_f64(scale())
}

/// How often to look at what sends no events, such as the process table.
pub fn poll_interval() -> Duration {
    scaled(20)
}

/// For the harness's own chores, such as a kill or a connection, which no row judges.
pub fn chore_limit() -> Duration {
    scaled(2_000)
}
