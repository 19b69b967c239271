//! Gets a command run by a server. This layer alone knows which requests make a command.
//!
//! `launcher` provides the server. `call` makes the request that starts a command, `job` follows
//! the handle if it gets one, and `session` finds the command a shell to go into. `supervisor` has
//! a server run commands from its config.

mod call;
mod job;
mod launcher;
mod pending;
mod session;
pub mod supervisor;

pub use self::call::{Driver, Order, Route};
pub use self::launcher::{Launcher, spare_half_the_cores};
pub use self::pending::{Ending, Pending};
pub use self::session::fresh_name;
use crate::server::Target;
use crate::witness::Scratch;

/// The server as the user named it, and the folder in which it is tried.
// In this order, whatever still runs ends before the folder goes.
pub struct Site {
    pub target: Target,
    pub scratch: Scratch,
}
