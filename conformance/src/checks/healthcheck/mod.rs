//! The `healthcheck` area: tool calls wait for the ports of `before` commands, and no longer.

mod giving_up;
mod settings;
mod waiting;

use super::Row;

pub const ROWS: &[Row] = &[
    waiting::GATES,
    waiting::WAITS_FOR_ALL,
    giving_up::PARALLEL,
    waiting::RETRIES,
    giving_up::GIVES_UP,
    giving_up::HUNG_PROBE,
    waiting::OPTIONAL,
    waiting::NOT_THE_PROCESS,
    waiting::INTERRUPTIBLE,
    settings::DURATIONS,
    settings::DEFAULT_INTERVAL,
    settings::DEFAULT_TIMEOUT,
];
