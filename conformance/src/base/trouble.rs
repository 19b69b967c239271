//! The harness's own trouble: the machine has run out of something that a check needs.
//!
//! It is noted where it happens, whatever the caller then makes of the error, and it is the whole
//! run's. No verdict that was reached meanwhile is believed.

use std::fmt::Display;
use std::io;
use std::sync::Mutex;
use std::time::Instant;

use super::sync::lock;

static LATEST: Mutex<Option<(Instant, String)>> = Mutex::new(None);

pub fn note(cause: impl Display) {
    *lock(&LATEST) = Some((Instant::now(), cause.to_string()));
}

pub fn since(moment: Instant) -> Option<String> {
    lock(&LATEST).clone().filter(|(noted, _)| *noted >= moment).map(|(_, cause)| cause)
}

/// What `error` says that the machine is out of, if anything.
pub fn shortage_in(error: &io::Error) -> Option<&'static str> {
    use io::ErrorKind::*;
    match error.kind() {
        _ if super::os::is_out_of_descriptors(error) => Some("the limit on open files (ulimit -n)"),
        WouldBlock => Some("the process limit (ulimit -u, or the cgroup's pids.max)"),
        OutOfMemory => Some("the limit on memory"),
        FileTooLarge => Some("the limit on a file's size (ulimit -f)"),
        StorageFull | QuotaExceeded | ReadOnlyFilesystem => Some("a full or read-only disk"),
        _ => None,
    }
}

/// Notes `error` if it is a shortage.
pub fn consider(error: &io::Error) {
    if let Some(shortage) = shortage_in(error) {
        note(format!("shellproof ran into {shortage}: {error}"));
    }
}

pub fn spawn_thread(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().spawn(work).map(drop).inspect_err(consider)
}
