//! Accepts the probes' connections, and keeps what they say within bounds.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Pid;
use shellproof_probe::{Digest, Event, Facts, PROBE_NAME, order};

use crate::base::bell::Bell;
use crate::base::processes::Process;
use crate::base::sync::lock;
use crate::base::{clock, trouble};

/// A server that restarts a command in a tight loop must not fill our memory.
const MAX_PROCESSES: usize = 20_000;
/// Checks read the facts of recent processes alone, so older ones give way.
const MAX_FACTS_BYTES: usize = 4 << 20;
/// A hello holds the whole environment.
const MAX_HELLO_BYTES: u64 = 4 << 20;
const MAX_NAMES_BYTES: usize = 512;
const MAX_EVENT_BYTES: u64 = 2 << 10;
/// Only one connection at a time may be in the middle of a hello longer than this.
const USUAL_HELLO_BYTES: u64 = 32 << 10;

/// What is known of one probe process.
pub struct Sighting {
    pub script: String,
    pub name: String,
    pub pid: Option<Pid>,
    pub started: Instant,
    pub facts: Arc<Facts>,
    facts_bytes: usize,
    pub rests: usize,
    /// How often it has been told to go on.
    pub releases: usize,
    pub wrote_at: Option<Instant>,
    pub pongs: usize,
    pub stdin: Option<Digest>,
    /// By descriptor: stdin, stdout and stderr.
    pub nonblocking: [bool; 3],
    pub said_goodbye: bool,
    pub ended: Option<Instant>,
    pub socket: Option<Arc<UnixStream>>,
}

#[derive(Default)]
pub struct Record {
    pub sightings: Mutex<Vec<Sighting>>,
    /// Scripts whose probes are kept waiting for their welcome. Lock it after `sightings`.
    pub held_back: Mutex<HashSet<String>>,
    pub bell: Bell,
    pub closed: AtomicBool,
    pub hurried: AtomicBool,
    long_hello: Mutex<()>,
}

impl Record {
    pub fn listen(path: &Path, bell: Bell) -> io::Result<Arc<Self>> {
        let listener = UnixListener::bind(path)?;
        // The scratch folder's own mode decides who may get this far.
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o666))?;
        let record = Arc::new(Self { bell, ..Self::default() });
        let shared = record.clone();
        trouble::spawn_thread(move || {
            for socket in listener.incoming().take_while(|_| !shared.closed.load(SeqCst)) {
                let record = shared.clone();
                let heard = socket.and_then(|socket| {
                    trouble::spawn_thread(move || record.hear(Arc::new(socket)))
                });
                if let Err(error) = heard {
                    trouble::consider(&error);
                    std::thread::sleep(clock::poll_interval());
                }
            }
        })?;
        Ok(record)
    }

    fn hear(&self, socket: Arc<UnixStream>) {
        let mut reader = BufReader::new(&*socket);
        let mut next = |limit: u64| {
            let mut line = Vec::new();
            let usual = limit.min(USUAL_HELLO_BYTES);
            reader.by_ref().take(usual).read_until(b'\n', &mut line).ok()?;
            if line.len() as u64 == USUAL_HELLO_BYTES && !line.ends_with(b"\n") {
                let _alone = lock(&self.long_hello);
                reader.by_ref().take(limit - usual).read_until(b'\n', &mut line).ok()?;
            }
            let event = serde_json::from_slice::<Event>(&line).ok()?;
            if let Event::Trouble { errno } = event {
                trouble::consider(&io::Error::from_raw_os_error(errno));
            }
            Some((event, line.len()))
        };
        let Some(index) = next(MAX_HELLO_BYTES).and_then(|hello| self.welcome(hello, &socket))
        else {
            return;
        };
        self.bell.ring();
        while let Some((event, _)) = next(MAX_EVENT_BYTES) {
            self.update(index, |seen| match event {
                Event::Resting => seen.rests += 1,
                Event::Writing => seen.wrote_at = Some(Instant::now()),
                Event::Pong => seen.pongs += 1,
                Event::Stdin(digest) => seen.stdin = Some(digest),
                Event::Nonblocking(fd @ 0..3) => seen.nonblocking[fd as usize] = true,
                Event::Goodbye => seen.said_goodbye = true,
                Event::Hello { .. } | Event::Nonblocking(_) | Event::Trouble { .. } => {}
            });
        }
        self.update(index, |seen| {
            seen.ended = Some(Instant::now());
            seen.socket = None;
        });
    }

    fn welcome(&self, (hello, bytes): (Event, usize), socket: &Arc<UnixStream>) -> Option<usize> {
        let Event::Hello { script, name, pid, facts } = hello else { return None };
        let pid = peer(socket).filter(|peer| is_the_probe(*peer, pid));
        let mut sightings = lock(&self.sightings);
        let index = sightings.len();
        if self.closed.load(SeqCst) || script.len() + name.len() > MAX_NAMES_BYTES {
            return None;
        }
        if index >= MAX_PROCESSES {
            trouble::note(format!("a check can follow no more than {MAX_PROCESSES} processes"));
            return None;
        }
        let mut kept = bytes;
        for older in sightings.iter_mut().rev().take_while(|older| older.facts_bytes > 0) {
            kept += older.facts_bytes;
            if kept > MAX_FACTS_BYTES {
                older.facts = Arc::default();
                older.facts_bytes = 0;
            }
        }
        if !lock(&self.held_back).contains(&script) {
            let _ = (&**socket).write_all(&[order::WELCOME, 0]);
        }
        sightings.push(Sighting {
            script,
            name,
            pid,
            started: Instant::now(),
            facts: Arc::new(facts.unwrap_or_default()),
            facts_bytes: bytes,
            rests: 0,
            releases: 0,
            wrote_at: None,
            pongs: 0,
            stdin: None,
            nonblocking: [false; 3],
            said_goodbye: false,
            ended: None,
            socket: Some(socket.clone()),
        });
        Some(index)
    }

    fn update(&self, index: usize, change: impl FnOnce(&mut Sighting)) {
        change(&mut lock(&self.sightings)[index]);
        self.bell.ring();
    }
}

fn peer(socket: &UnixStream) -> Option<Pid> {
    #[cfg(target_os = "linux")]
    let pid = getsockopt(socket, sockopt::PeerCredentials).ok()?.pid();
    #[cfg(not(target_os = "linux"))]
    let pid = getsockopt(socket, sockopt::LocalPeerPid).ok()?;
    (pid > 0).then(|| Pid::from_raw(pid))
}

/// Not so where the socket is forwarded: the peer is then `sshd`, say, and not ours to end.
fn is_the_probe(peer: Pid, own_id: u32) -> bool {
    // In a container it has another id, and the kernel keeps 15 bytes of its name.
    peer.as_raw() as u32 == own_id
        || Process::find(peer).is_some_and(|it| it.name == PROBE_NAME[..15])
}
