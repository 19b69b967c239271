//! Whether the user has asked us to stop, now or at the first breach.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

static SIGNAL: AtomicI32 = AtomicI32::new(0);
static HAS_SEEN_ENOUGH: AtomicBool = AtomicBool::new(false);

/// Safe in a signal handler.
pub(super) fn note(signal: i32) {
    SIGNAL.store(signal, SeqCst);
}

pub fn interrupting_signal() -> Option<i32> {
    Some(SIGNAL.load(SeqCst)).filter(|signal| *signal != 0)
}

pub fn stop_early() {
    HAS_SEEN_ENOUGH.store(true, SeqCst);
}

pub fn interrupted() -> bool {
    interrupting_signal().is_some() || HAS_SEEN_ENOUGH.load(SeqCst)
}
