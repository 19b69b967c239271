//! The `exec` area: a command runs as asked, and its outcome is told truly.

pub mod concurrent;
pub mod input;
pub mod isolation;
pub mod output;
mod samples;
pub mod shell;
pub mod status;
pub mod streams;
