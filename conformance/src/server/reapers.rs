//! The [reapers](shellproof_probe::reaper) of a run, one for each launch.

use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::base::os::signal::SIGCONT;
use crate::base::os::{self, Pid, Socket};
use crate::base::sync::lock;

/// They stay to the run's end, since one launch may start a daemon that serves all.
pub struct Reapers {
    program: PathBuf,
    running: Mutex<Vec<(Pid, Socket)>>,
    any_started: AtomicBool,
}

impl Reapers {
    pub fn new(program: PathBuf) -> Self {
        Self { program, running: Mutex::default(), any_started: false.into() }
    }

    /// Returns the new reaper's id, and the socket to it.
    pub fn start(&self, stdio: [File; 3]) -> io::Result<(Pid, Socket)> {
        let (pid, socket) = os::start_reaper(&self.program, stdio)?;
        let orders = socket.try_clone();
        let mut running = lock(&self.running);
        running.retain(|(reaper, _)| !os::has_ended(*reaper));
        running.push((pid, socket));
        self.any_started.store(true, SeqCst);
        Ok((pid, orders?))
    }

    pub fn any_started(&self) -> bool {
        self.any_started.load(SeqCst)
    }
}

impl Drop for Reapers {
    fn drop(&mut self) {
        let running = lock(&self.running);
        for (reaper, socket) in running.iter() {
            let _ = socket.shutdown(Shutdown::Write);
            os::send_signal(*reaper, SIGCONT);
        }
        running.iter().for_each(|(reaper, _)| os::await_end(*reaper));
    }
}
