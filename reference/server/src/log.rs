//! Writes to stderr from a thread of its own, since a host may never read it.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const QUEUED_ENTRIES: usize = 1024;
/// A stderr that takes nothing for this long counts as unread.
const PATIENCE: Duration = Duration::from_millis(250);

enum Entry {
    Text { bytes: Vec<u8>, _place: Option<SemaphorePermit<'static>> },
    Flush { _done: mpsc::Sender<()> },
}

/// Commands' output gets only a part of the queue, so that it cannot crowd out our own lines.
static OUTPUT_PLACES: Semaphore = Semaphore::const_new(16);
static UNREAD: AtomicBool = AtomicBool::new(false);
static QUEUE: LazyLock<SyncSender<Entry>> = LazyLock::new(|| {
    let (queue, entries) = mpsc::sync_channel(QUEUED_ENTRIES);
    let _ = std::thread::Builder::new().spawn(move || {
        for entry in entries {
            if let Entry::Text { bytes, .. } = &entry {
                let _ = io::stderr().write_all(bytes);
                UNREAD.store(false, Relaxed);
            }
        }
    });
    queue
});

pub fn install() {
    let default = || Targets::new().with_target("shellproof_server", Level::INFO);
    let chosen = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse::<Targets>().ok());
    let lines = tracing_subscriber::fmt().with_max_level(Level::TRACE).with_target(false);
    let _ = lines.with_writer(|| Line).finish().with(chosen.unwrap_or_else(default)).try_init();
}

/// Passes on a `before` command's output: whole while stderr is read, dropped while it is not.
pub async fn forward(bytes: Vec<u8>) {
    let patience = if UNREAD.load(Relaxed) { Duration::ZERO } else { PATIENCE };
    match tokio::time::timeout(patience, OUTPUT_PLACES.acquire()).await {
        Ok(place) => drop(QUEUE.try_send(Entry::Text { bytes, _place: place.ok() })),
        Err(_) => UNREAD.store(true, Relaxed),
    }
}

pub fn flush() {
    let (_done, written) = mpsc::channel();
    let _ = QUEUE.try_send(Entry::Flush { _done });
    let _ = written.recv_timeout(PATIENCE);
}

struct Line;

impl Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = QUEUE.try_send(Entry::Text { bytes: bytes.to_vec(), _place: None });
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
