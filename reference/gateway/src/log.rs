//! Writes to stderr from a thread of its own, and drops lines while nobody reads them.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const QUEUED_LINES: usize = 4096;
const FLUSH_PATIENCE: Duration = Duration::from_millis(250);

enum Entry {
    Line(Vec<u8>),
    Flush { _done: mpsc::Sender<()> },
}

static QUEUE: LazyLock<SyncSender<Entry>> = LazyLock::new(|| {
    let (queue, entries) = mpsc::sync_channel(QUEUED_LINES);
    let _ = std::thread::Builder::new().spawn(move || {
        for entry in entries {
            if let Entry::Line(bytes) = entry {
                let _ = io::stderr().write_all(&bytes);
            }
        }
    });
    queue
});

/// `RUST_LOG` has no say: rmcp's own traces hold whole requests, with their env and stdin.
pub fn install() {
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let lines = tracing_subscriber::fmt().with_target(false).with_writer(|| Queued);
    let _ = lines.finish().with(ours).try_init();
}

pub fn flush() {
    let (_done, written) = mpsc::channel();
    let _ = QUEUE.try_send(Entry::Flush { _done });
    let _ = written.recv_timeout(FLUSH_PATIENCE);
}

struct Queued;

impl Write for Queued {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = QUEUE.try_send(Entry::Line(bytes.to_vec()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
