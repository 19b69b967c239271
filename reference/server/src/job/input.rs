//! What waits to be written to a command's stdin, so that no caller waits for the command to read.

use std::collections::VecDeque;
use std::io::ErrorKind;

use anyhow::ensure;
use tokio::sync::watch;

use crate::process::os::InputPipe;

pub const MAX_INPUT_BYTES: usize = 8 << 20;

pub struct Input(watch::Sender<Queue>);

#[derive(Default)]
struct Queue {
    bytes: VecDeque<u8>,
    /// More may follow.
    is_open: bool,
}

impl Input {
    /// `None` if there is nothing to write, now or later.
    pub fn new(text: String, is_open: bool) -> Option<Self> {
        let queue = Queue { bytes: text.into_bytes().into(), is_open };
        (is_open || !queue.bytes.is_empty()).then(|| Self(watch::Sender::new(queue)))
    }

    /// Queues all of `text`, or none of it.
    pub fn write(&self, text: &str) -> anyhow::Result<()> {
        ensure!(self.0.borrow().is_open, "its stdin is closed");
        let unread = self.0.borrow().bytes.len();
        ensure!(
            unread + text.len() <= MAX_INPUT_BYTES,
            "it has yet to read {unread} bytes, and at most {MAX_INPUT_BYTES} may wait"
        );
        self.0.send_modify(|queue| queue.bytes.extend(text.as_bytes()));
        Ok(())
    }

    /// The command sees EOF after what is queued.
    pub fn close(&self) {
        self.0.send_modify(|queue| queue.is_open = false);
    }

    pub(super) async fn feed(&self, stdin: InputPipe) {
        let _closed = Discard(self);
        let mut changes = self.0.subscribe();
        loop {
            let _ = changes.wait_for(|queue| !queue.bytes.is_empty() || !queue.is_open).await;
            if self.0.borrow().bytes.is_empty() || stdin.writable().await.is_err() {
                return;
            }
            let written = stdin.try_write(self.0.borrow().bytes.as_slices().0);
            match written {
                Ok(length) => self.0.send_modify(|queue| drop(queue.bytes.drain(..length))),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // A command is free to leave its input unread.
                Err(_) => return,
            }
        }
    }
}

/// Frees the queue however feeding ends, since a finished job is kept for its output.
struct Discard<'a>(&'a Input);

impl Drop for Discard<'_> {
    fn drop(&mut self) {
        self.0.0.send_replace(Queue::default());
    }
}
