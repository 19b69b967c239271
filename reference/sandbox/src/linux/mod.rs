mod bubblewrap;
mod caches;
mod init;
mod outside;
mod places;
#[allow(unsafe_code)]
mod sys;
mod view;

use std::os::fd::RawFd;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::init::enter;
pub use self::outside::run;
use crate::Inside;

/// From the process outside to the first one inside.
#[derive(Deserialize, Serialize)]
struct Handover {
    /// The host's. As bubblewrap's own, they would stay open after the server has left.
    stdio: [RawFd; 3],
    /// Signals go in, as one byte each. `STARTED` comes out, and later the exit code.
    control: RawFd,
    /// The most that the guardian can need.
    guardian_time: Duration,
    /// For what has detached.
    grace: Duration,
    inside: Inside,
}

const STARTED: u8 = b'.';
