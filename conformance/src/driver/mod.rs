//! Gets a command run by a server. This layer alone knows which requests make a command.
//!
//! `launcher` provides the server. `call` makes the request that starts a command, `job` follows
//! the handle if it gets one, and `session` finds the command a shell to go into. `supervisor` has
//! a server run commands from its config, and `delivery` gets the probe to where commands run.

mod call;
mod delivery;
mod job;
mod launcher;
mod pending;
mod refusal;
mod session;
pub mod supervisor;

pub use self::call::{Driver, Order, Route};
pub use self::delivery::{Delivered, Delivery};
pub use self::launcher::{Launcher, cores, spare_half_the_cores};
pub use self::pending::{Ending, Pending};
use crate::server::Target;
use crate::witness::{Port, Scratch};

/// The server as the user named it, and the folder in which it is tried.
// In this order, whatever still runs ends before the folder goes.
pub struct Site {
    pub target: Target,
    pub scratch: Scratch,
    /// For commands that reach the witness over TCP.
    pub port: Option<Port>,
    pub delivery: Option<Delivery>,
}

impl Drop for Site {
    fn drop(&mut self) {
        if let Some(delivery) = &self.delivery {
            delivery.take_back(self);
        }
    }
}
