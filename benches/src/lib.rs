//! What the benchmarks share: the binaries to measure, a running server, and the work to time.
//!
//! The client, the floor and the statistics are `shellproof-stopwatch`'s.

mod binaries;
mod server;
pub mod targets;
pub mod work;

pub use binaries::{release_binary, server_command};
pub use server::{Server, result_in};
