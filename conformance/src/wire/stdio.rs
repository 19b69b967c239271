//! Messages as lines on the server's stdin and stdout.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use super::Inbox;
use super::lines::Gatherer;
use crate::launch::Pipes;

/// Far more than a check has in flight. It bounds the answers to a server that floods us with
/// requests and reads none.
const QUEUED_LINES: usize = 1024;

pub struct Stdio {
    /// `None` closes the server's stdin.
    lines: SyncSender<Option<String>>,
    /// The device and inode of the server's stdin.
    pub identity: (u64, u64),
}

impl Stdio {
    /// A thread for each direction, so that a server that stops reading cannot block a check.
    pub fn attach(Pipes { mut stdin, stdout }: Pipes, inbox: Arc<Inbox>) -> io::Result<Self> {
        let identity = stdin.metadata().map(|pipe| (pipe.dev(), pipe.ino()))?;
        let (lines, queue) = sync_channel::<Option<String>>(QUEUED_LINES);
        std::thread::Builder::new().spawn(move || {
            queue
                .iter()
                .map_while(|line| line)
                .try_for_each(|line| stdin.write_all((line + "\n").as_bytes()))
        })?;
        let responses = lines.clone();
        std::thread::Builder::new().spawn(move || {
            let (mut stdout, mut gatherer) =
                (BufReader::with_capacity(64 << 10, stdout), Gatherer::default());
            while let Ok(block @ [_, ..]) = stdout.fill_buf() {
                for piece in block.split_inclusive(|byte| *byte == b'\n') {
                    let early = gatherer.push(piece);
                    let complete = piece.ends_with(b"\n").then(|| gatherer.finish()).flatten();
                    if let Some(response) =
                        early.or(complete).and_then(|line| inbox.receive(line, None))
                    {
                        let _ = responses.try_send(Some(response.to_string()));
                    }
                }
                let length = block.len();
                stdout.consume(length);
            }
            gatherer.finish().map(|line| inbox.receive(line, None));
            inbox.close("the server closed its stdout");
        })?;
        Ok(Self { lines, identity })
    }

    pub fn send(&self, line: String) {
        let _ = self.lines.try_send(Some(line));
    }

    pub fn close(&self) {
        let _ = self.lines.try_send(None);
    }
}

impl Drop for Stdio {
    fn drop(&mut self) {
        self.close();
    }
}
