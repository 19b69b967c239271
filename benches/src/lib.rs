//! What the benchmarks share: a blocking MCP client, the floor, and the binaries to measure.

mod binaries;
mod client;
mod floor;
pub mod measure;
pub mod targets;

pub use binaries::{release_binary, server_command};
pub use client::Client;
pub use floor::{Floor, Output};

/// The whole environment of every measured command, whether the floor or a server starts it.
///
/// Cargo's own holds an `LD_LIBRARY_PATH` that would slow every start of the floor.
pub const ENVIRONMENT: [(&str, &str); 2] =
    [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("LANG", "C")];
