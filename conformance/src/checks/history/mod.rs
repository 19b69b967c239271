//! The `history` area: what a server has served makes no difference to what it does next.

mod commands;
mod services;
mod shell;
mod used;

use super::Row;

pub const ROWS: &[Row] = &[
    used::USED_SERVER,
    commands::RESULTS_OWN,
    commands::JOBS_OWN,
    shell::SESSION_RECOVERS,
    commands::CAPACITY_RETURNS,
    services::SERVICES,
];
