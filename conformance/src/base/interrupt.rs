//! Whether the user has asked us to stop.

use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Safe in a signal handler.
pub(super) fn note(signal: i32) {
    SIGNAL.store(signal, SeqCst);
}

pub fn interrupting_signal() -> Option<i32> {
    Some(SIGNAL.load(SeqCst)).filter(|signal| *signal != 0)
}

pub fn interrupted() -> bool {
    interrupting_signal().is_some()
}
