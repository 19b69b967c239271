//! The `exec` area: a command runs as asked, and its outcome is told truly.

pub mod input;
pub mod isolation;
pub mod output;
pub mod status;
