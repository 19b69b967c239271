//! Rate limits: `signs` tells one from other refusals, `rate` keeps a pace that the user chose,
//! and `pacer` holds messages back for either.

mod pacer;
mod rate;
mod signs;

use std::sync::Arc;

pub(super) use self::pacer::Wait;
pub use self::pacer::{Pacer, Throttle};
pub use self::rate::Rate;
pub(super) use self::signs::{Limit, Sign, retry_after};

/// What a request sets going, and so whether it is safe to send twice.
#[derive(Clone)]
pub enum Runs {
    Nothing,
    /// A command of which the witness can tell.
    Probe(Arc<dyn Fn() -> Life + Send + Sync>),
    OtherCommand,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    Unseen,
    Alive,
    Ended,
}

impl Runs {
    pub(super) fn life(&self) -> Life {
        match self {
            Self::Probe(ask_witness) => ask_witness(),
            Self::Nothing | Self::OtherCommand => Life::Unseen,
        }
    }
}
