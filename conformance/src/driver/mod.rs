//! Gets a command run by a server. This layer alone knows which requests make a command.
//!
//! `launcher` provides the server, `call` drives a tool whose command is one request, and
//! `supervisor` has a server run commands from its config.

mod call;
mod launcher;
pub mod supervisor;

pub use self::call::{Driver, Ending, Pending};
pub use self::launcher::Launcher;
use crate::server::Target;
use crate::witness::Scratch;

/// The server as the user named it, and the folder in which it is tried.
// In this order, whatever still runs ends before the folder goes.
pub struct Site {
    pub target: Target,
    pub scratch: Scratch,
}
