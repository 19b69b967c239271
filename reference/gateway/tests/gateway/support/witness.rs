//! A FIFO that a process tree holds open. EOF on it means that the whole tree is gone.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use nix::sys::stat::Mode;
use tempfile::TempDir;

use super::PATIENCE;

pub struct Witness {
    folder: TempDir,
    lines: Receiver<String>,
}

impl Witness {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("fifo");
        nix::unistd::mkfifo(&fifo, Mode::S_IRWXU).unwrap();
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            let lines = BufReader::new(File::open(fifo).unwrap()).lines();
            lines.map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { folder, lines }
    }

    /// A script that takes hold of the FIFO, reports its parent's id, and goes on with `rest`.
    pub fn then(&self, rest: &str) -> String {
        format!("exec 9>'{}/fifo'; echo $PPID >&9; {rest}", self.folder.path().display())
    }

    /// A script with a child, both of which would outlast the test's patience.
    pub fn tree(&self) -> String {
        self.then("sleep 200 & wait")
    }

    /// Waits for the script to start, and returns its parent's id.
    pub fn started(&self) -> i32 {
        self.lines.recv_timeout(PATIENCE).expect("the script starts").parse().unwrap()
    }

    #[track_caller]
    pub fn assert_gone(&self) {
        assert_eq!(self.lines.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected));
    }
}
