//! What the harness and a reaper say to each other.
//!
//! A reaper is the process between the harness and one server. It adopts that server's orphans,
//! so a process is ours exactly when it is below a reaper. It ends them all when the harness hangs
//! up, which the kernel does for a harness that is killed.

use std::time::Duration;

use crate::wire::wire;

/// Its `argv[0]`. Without our name in it, so that `pkill shellproof` leaves it to clean up.
pub const NAME: &str = "sp-reaper";
/// Where a reaper finds its socket. Its stdio is the server's.
pub const SOCKET: i32 = 3;
/// Where a server finds a leaked null device: above all that a reaper uses for the spawn.
pub const STRAY: i32 = 41;

pub enum Order {
    Start(Start),
    /// Ends the server's session. What has left that session stays until the hang-up.
    Dismiss,
}
wire! { Order is Start(start), Dismiss }

pub struct Start {
    pub argv: Vec<String>,
    /// Names and values, which need not be text.
    pub env: Vec<(Vec<u8>, Vec<u8>)>,
    /// The path of the server's controlling terminal.
    pub terminal: Option<String>,
    pub leaks_descriptor: bool,
    /// The server's time to go after each request to do so.
    pub grace: Duration,
}
wire! { Start has argv, env, terminal, leaks_descriptor, grace }

pub enum News {
    Ready,
    Started(i32),
    CannotStart(i32),
    Exited(i32),
    Dismissed,
}
wire! { News is Ready, Started(pid), CannotStart(errno), Exited(wait_status), Dismissed }
