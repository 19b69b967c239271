//! The witness: hears from every probe process over a socket of its own.
//!
//! So the harness never takes the server's word for what ran, and never trusts a bare pid: a
//! process is alive while its socket is open, and was killed if that closes with no goodbye.

mod listener;
mod probe;
mod scratch;
mod tree;

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use nix::sys::signal::{Signal, kill};
use shellproof_probe::{SOCKET_NAME, Script, Step};

use self::listener::Record;
pub use self::probe::{Probe, SavedScript};
pub use self::scratch::{Folder, Scratch, Temporary};
pub use self::tree::Tree;
use crate::base::bell::Bell;
use crate::base::clock;
use crate::base::sync::lock;
use crate::contract::timing;

pub struct Witness {
    record: Arc<Record>,
    path: PathBuf,
    scripts: usize,
}

impl Witness {
    pub fn listen(folder: &Folder, bell: Bell) -> io::Result<Self> {
        let path = folder.dir.join(SOCKET_NAME);
        Ok(Self { record: Record::listen(&path, bell)?, path, scripts: 0 })
    }

    /// Saves `steps` in `folder`, where the probe will look for them.
    pub fn save(&mut self, folder: &Folder, steps: &[Step]) -> io::Result<SavedScript> {
        self.scripts += 1;
        let name = format!("s{}", self.scripts);
        let script = Script {
            lifetime: timing::probe_lifetime().max(timing::LONGEST_DEFAULT_TIMEOUT * 2),
            steps: steps.to_vec(),
        };
        folder.write(&name, &serde_json::to_vec(&script)?)?;
        Ok(SavedScript::new(name, self.record.clone()))
    }

    /// While a failing case is shrunk, a hint of failure is enough, and waits are shorter.
    pub fn hurry(&self, hurried: bool) {
        self.record.hurried.store(hurried, SeqCst);
    }

    pub fn sees_any_alive(&self) -> bool {
        lock(&self.record.sightings).iter().any(|seen| seen.ended.is_none())
    }

    /// Ends every probe process, and waits until they have gone. Ctrl-C does not cut this short.
    pub fn end_all(&self) {
        let deadline = Instant::now() + clock::chore_limit();
        while Instant::now() < deadline {
            let mut sightings = lock(&self.record.sightings);
            let mut alive = sightings.iter_mut().filter(|seen| seen.ended.is_none()).peekable();
            if alive.peek().is_none() {
                return;
            }
            for seen in alive {
                // Our own kill is not to be taken for the server's.
                seen.said_goodbye = true;
                if let Some(pid) = seen.pid {
                    let _ = kill(pid, Signal::SIGKILL);
                }
                if let Some(socket) = &seen.socket {
                    let _ = socket.shutdown(Shutdown::Write);
                }
            }
            drop(sightings);
            std::thread::sleep(clock::poll_interval() / 20);
        }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.record.closed.store(true, SeqCst);
        // Wakes the thread that accepts.
        let _ = UnixStream::connect(&self.path);
        self.end_all();
    }
}
