//! The `job` area: a command that is handed back still running can be read, awaited and stopped.

pub mod control;
pub mod reading;
