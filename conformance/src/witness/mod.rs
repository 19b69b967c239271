//! The witness: hears from every probe process over a link of its own.
//!
//! So the harness never takes the server's word for what ran, and never trusts a bare pid: a
//! process is alive while its link is open, and was killed if that closes with no goodbye.
//!
//! A link goes `through_folder` or over `tcp`. The second kind can be lost, and `doubt` says when.

mod doubt;
mod line;
mod listener;
mod probe;
mod scratch;
mod tcp;
mod through_folder;
mod tree;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use shellproof_probe::{Script, Step, wire};

use self::listener::Record;
pub use self::probe::{Probe, SavedScript};
pub use self::scratch::{Folder, Scratch, Temporary};
pub use self::tcp::{Port, random_word};
use self::through_folder::Entrances;
pub use self::tree::Tree;
use crate::base::clock;
use crate::base::notifier::Notifier;
use crate::base::os::{self, signal::SIGKILL};
use crate::base::sync::lock;
use crate::contract::timing;

pub struct Witness {
    record: Arc<Record>,
    _entrances: Entrances,
    /// Ends each script's name, and leads a probe to the run's port.
    suffix: Option<String>,
    /// Each script's name, and when it was saved.
    saved: Vec<(String, Instant)>,
}

impl Witness {
    pub fn listen(folder: &Folder, port: Option<&Port>, notifier: Notifier) -> io::Result<Self> {
        let record = Arc::new(Record::new(notifier));
        let suffix = port.map(|port| port.admit(&record)).transpose()?;
        let entrances = Entrances::open(&folder.dir, &record)?;
        Ok(Self { record, _entrances: entrances, suffix, saved: Vec::new() })
    }

    /// Saves `steps` where the probe will look for them.
    pub fn save(&mut self, folder: &Folder, steps: &[Step]) -> io::Result<SavedScript> {
        let name = format!("s{}{}", self.saved.len() + 1, self.suffix.as_deref().unwrap_or(""));
        self.saved.push((name.clone(), Instant::now()));
        let script = wire::encode(&Script {
            lifetime: timing::probe_lifetime().max(timing::LONGEST_DEFAULT_TIMEOUT * 2),
            steps: steps.to_vec(),
        });
        folder.write(&name, &script)?;
        if self.suffix.is_some() {
            lock(&self.record.scripts).insert(name.clone(), script.into());
        }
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
                // Only a link that cannot be lost shows that the id is still this process's.
                if let Some(pid) = seen.pid.filter(|_| !seen.can_be_lost) {
                    os::send_signal(pid, SIGKILL);
                }
                seen.line.iter().for_each(|line| line.hang_up());
            }
            drop(sightings);
            std::thread::sleep(clock::poll_interval() / 20);
        }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.record.closed.store(true, SeqCst);
        self.end_all();
    }
}
