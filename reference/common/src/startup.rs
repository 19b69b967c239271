//! What a long-running program does first.

use std::io;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// As far as the hard limit allows. It is never lowered.
pub fn raise_descriptor_limit(wanted: u64) {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(wanted.min(hard)), hard);
    }
}

/// A token that any of `signals` fires.
pub fn shutdown_on(signals: &[Signal]) -> io::Result<CancellationToken> {
    let shutdown = CancellationToken::new();
    for number in signals {
        let mut arrivals = signal(SignalKind::from_raw(*number as i32))?;
        let shutdown = shutdown.clone();
        tokio::spawn(async move {
            arrivals.recv().await;
            shutdown.cancel();
        });
    }
    Ok(shutdown)
}
