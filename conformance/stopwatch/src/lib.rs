//! How everything is timed, for `shellproof bench` and for `cargo bench` alike.

mod client;
mod floor;
mod samples;

pub use self::client::{BlockingClient, Timed};
pub use self::floor::{ENVIRONMENT, Floor, FloorRun};
pub use self::samples::{Samples, interleave};
