//! What the server and the gateway share. It is no interface for other programs.
//!
//! The harness borrows its plumbing (`file`, `yaml`, `startup`), and nothing that it judges.

pub mod arguments;
pub mod exec;
pub mod file;
pub mod json;
pub mod log;
#[cfg(unix)]
pub mod startup;
mod suggest;
pub mod yaml;
