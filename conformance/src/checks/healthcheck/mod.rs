//! The `healthcheck` area: tool calls wait for services to be ready, and a sick one is restarted.

mod giving_up;
mod liveness;
mod settings;
mod stranger;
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
    stranger::NOT_A_STRANGER,
    liveness::COMMAND,
    liveness::LIVENESS_RESTARTS,
    liveness::LIVENESS_TOLERATES,
    settings::DURATIONS,
    settings::DEFAULT_INTERVAL,
    settings::DEFAULT_TIMEOUT,
];
