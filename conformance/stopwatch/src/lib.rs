//! How everything is timed, for `shellproof bench` and for `cargo bench` alike.

mod client;
mod os;
mod samples;

pub use self::client::{BlockingClient, Timed};
pub use self::os::{ENVIRONMENT, Floor, FloorRun};
pub use self::samples::{Samples, interleave};
