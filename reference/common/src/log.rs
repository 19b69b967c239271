//! Writes to stderr from a thread of its own, since a host may never read it.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const QUEUED_ENTRIES: usize = 4096;
/// A stderr that takes nothing for this long counts as unread.
const PATIENCE: Duration = Duration::from_millis(250);

enum Entry {
    Text { bytes: Vec<u8>, _place: Option<SemaphorePermit<'static>> },
    Flush { _done: mpsc::Sender<()> },
}

/// Commands' output gets only a part of the queue, so that it cannot crowd out our own lines.
static OUTPUT_PLACES: Semaphore = Semaphore::const_new(16);
static UNREAD: AtomicBool = AtomicBool::new(false);
static DROPPED_BYTES: AtomicUsize = AtomicUsize::new(0);
static HAS_WRITER: AtomicBool = AtomicBool::new(false);
static QUEUE: LazyLock<(SyncSender<Entry>, Mutex<Receiver<Entry>>)> = LazyLock::new(|| {
    let (queue, entries) = mpsc::sync_channel(QUEUED_ENTRIES);
    (queue, Mutex::new(entries))
});

pub fn install(targets: Targets) {
    let lines = tracing_subscriber::fmt().with_max_level(Level::TRACE).with_target(false);
    let _ = lines.with_writer(|| Line).finish().with(targets).try_init();
}

/// Passes on a command's output: whole while stderr is read, dropped while it is not.
///
/// It calls `take` only after its wait, so nothing is lost if it is cancelled.
pub async fn forward(take: impl FnOnce() -> Vec<u8>) {
    let patience = if UNREAD.load(Relaxed) { Duration::ZERO } else { PATIENCE };
    match tokio::time::timeout(patience, OUTPUT_PLACES.acquire()).await {
        Ok(place) => enqueue(Entry::Text { bytes: take(), _place: place.ok() }),
        Err(_) => {
            UNREAD.store(true, Relaxed);
            DROPPED_BYTES.fetch_add(take().len(), Relaxed);
            start_writer();
        }
    }
}

pub fn flush() {
    let (_done, written) = mpsc::channel();
    enqueue(Entry::Flush { _done });
    let _ = written.recv_timeout(PATIENCE);
}

fn enqueue(entry: Entry) {
    if let Err(TrySendError::Full(Entry::Text { bytes, .. })) = QUEUE.0.try_send(entry) {
        DROPPED_BYTES.fetch_add(bytes.len(), Relaxed);
    }
    start_writer();
}

/// Under a process limit this fails, and the entries wait for the next try.
fn start_writer() {
    if !HAS_WRITER.swap(true, Relaxed) && std::thread::Builder::new().spawn(write_all).is_err() {
        HAS_WRITER.store(false, Relaxed);
    }
}

fn write_all() {
    let Ok(entries) = QUEUE.1.lock() else { return };
    for entry in entries.iter() {
        if let Entry::Text { bytes, .. } = &entry {
            let _ = io::stderr().write_all(bytes);
            UNREAD.store(false, Relaxed);
        }
        if let dropped @ 1.. = DROPPED_BYTES.swap(0, Relaxed) {
            let _ = writeln!(
                io::stderr(),
                "\n[... {dropped} bytes omitted while stderr was not read ...]"
            );
        }
    }
}

struct Line;

impl Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        enqueue(Entry::Text { bytes: bytes.to_vec(), _place: None });
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
