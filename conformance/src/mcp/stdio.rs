//! Messages as lines on the server's stdin and stdout.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use super::Inbox;
use crate::base::sync::Valve;
use crate::base::{os, trouble};

/// Bounds our answers to a server that floods us with requests and reads none.
const MAX_UNREAD_ANSWERS_BYTES: usize = 1 << 20;

/// Our ends of the server's stdin and stdout.
pub struct Pipes {
    pub stdin: File,
    pub stdout: File,
}

enum Outgoing {
    /// A check's own, which is never dropped.
    Message(String),
    Answer(String),
    Close,
}

pub struct Stdio {
    queue: mpsc::Sender<Outgoing>,
    /// The device and inode of the server's stdin.
    pub identity: (u64, u64),
    /// On the server's stdout.
    pub valve: Valve,
}

impl Stdio {
    /// A thread for each direction, so that a server that stops reading cannot block a check.
    pub fn attach(Pipes { mut stdin, stdout }: Pipes, inbox: Arc<Inbox>) -> io::Result<Self> {
        let identity = os::identity_of(&stdin)?;
        let (queue, outgoing) = mpsc::channel();
        let unread = Arc::new(AtomicUsize::new(0));
        let still_unread = unread.clone();
        trouble::spawn_thread(move || {
            for next in outgoing {
                let line = match next {
                    Outgoing::Message(line) => line,
                    Outgoing::Answer(line) => {
                        still_unread.fetch_sub(line.len(), SeqCst);
                        line
                    }
                    Outgoing::Close => return,
                };
                if stdin.write_all((line + "\n").as_bytes()).is_err() {
                    return;
                }
            }
        })?;
        let answers = queue.clone();
        let answer = move |line: String| {
            if unread.load(SeqCst) + line.len() <= MAX_UNREAD_ANSWERS_BYTES {
                unread.fetch_add(line.len(), SeqCst);
                let _ = answers.send(Outgoing::Answer(line));
            }
        };
        let valve = Valve::default();
        let reader = valve.clone();
        trouble::spawn_thread(move || read_messages(stdout, &reader, &inbox, answer))?;
        Ok(Self { queue, identity, valve })
    }

    pub fn send(&self, line: String) {
        let _ = self.queue.send(Outgoing::Message(line));
    }

    pub fn close(&self) {
        let _ = self.queue.send(Outgoing::Close);
    }
}

fn read_messages(stdout: File, valve: &Valve, inbox: &Inbox, answer: impl Fn(String)) {
    let mut stdout = BufReader::with_capacity(64 << 10, stdout);
    let mut buffer = inbox.buffer();
    while let Ok(block @ [_, ..]) = stdout.fill_buf() {
        valve.pass();
        for piece in block.split_inclusive(|byte| *byte == b'\n') {
            let early = buffer.push(piece);
            let complete = piece.ends_with(b"\n").then(|| buffer.finish()).flatten();
            if let Some(response) = early.or(complete).and_then(|line| inbox.receive(line, None)) {
                answer(response.to_string());
            }
        }
        let length = block.len();
        stdout.consume(length);
    }
    if let Some(line) = buffer.finish() {
        inbox.receive(line, None);
    }
    inbox.close("the server closed its stdout");
}
