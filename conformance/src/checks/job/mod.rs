//! The `job` area: a command that is handed back still running can be read, awaited and stopped.

pub mod bookkeeping;
pub mod ending;
pub mod input;
pub mod reading;
pub mod searching;
pub mod waiting;
