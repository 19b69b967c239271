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

/// Takes back `stop_early`.
pub fn carry_on() {
    HAS_SEEN_ENOUGH.store(false, SeqCst);
}

/// For clearing up once all else has ended. A first signal has `work` begin again, and only a second
/// cuts it short.
pub fn regardless<T>(work: impl Fn() -> T) -> T {
    let signal = SIGNAL.swap(0, SeqCst);
    let has_seen_enough = HAS_SEEN_ENOUGH.swap(false, SeqCst);
    let done = work();
    let has_new_signal = SIGNAL.compare_exchange(0, signal, SeqCst, SeqCst).is_err();
    HAS_SEEN_ENOUGH.store(has_seen_enough, SeqCst);
    if has_new_signal && signal == 0 { regardless(work) } else { done }
}

pub fn interrupted() -> bool {
    interrupting_signal().is_some() || HAS_SEEN_ENOUGH.load(SeqCst)
}
