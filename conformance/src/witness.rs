//! The witness: hears from every probe process over a socket of its own.
//!
//! So the harness never takes the server's word for what ran, and never trusts a bare pid: a
//! process is alive while its socket is open, and was killed if that closes with no goodbye.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Pid;

use crate::bell::{Bell, lock};
use crate::probe::{Digest, Event, Facts, PROBE_NAME, SOCKET_NAME, order};
use crate::processes::Process;
use crate::{timing, trouble};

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
#[derive(Clone)]
pub struct Seen {
    index: usize,
    pub script: String,
    pub name: String,
    /// The kernel's word, so right across pid namespaces, or absent.
    pub pid: Option<Pid>,
    pub started: Instant,
    pub facts: Arc<Facts>,
    facts_bytes: usize,
    /// How often it has come to rest.
    pub rests: usize,
    pub pongs: usize,
    pub stdin: Option<Digest>,
    pub said_goodbye: bool,
    pub ended: Option<Instant>,
    socket: Option<Arc<UnixStream>>,
}

impl Seen {
    pub fn was_killed(&self) -> bool {
        self.ended.is_some() && !self.said_goodbye
    }

    /// Under a name that says more in a report.
    pub fn renamed(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn ping(&self) {
        self.order(order::PING, 0);
    }

    /// Ends its `Hold`, with a value for `ExitAsTold`.
    pub fn go_on(&self, value: u8) {
        self.order(order::GO_ON, value);
    }

    fn order(&self, kind: u8, value: u8) {
        if let Some(socket) = &self.socket {
            let _ = (&**socket).write_all(&[kind, value]);
        }
    }
}

struct Record {
    processes: Mutex<Vec<Seen>>,
    long_hello: Mutex<()>,
    closed: AtomicBool,
    bell: Bell,
}

pub struct Witness {
    record: Arc<Record>,
    path: PathBuf,
}

impl Witness {
    pub fn listen(folder: &Path, bell: Bell) -> io::Result<Self> {
        let path = folder.join(SOCKET_NAME);
        let listener = UnixListener::bind(&path)?;
        // The scratch folder's own mode decides who may get this far.
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o666))?;
        let record = Arc::new(Record {
            processes: Mutex::default(),
            long_hello: Mutex::default(),
            closed: false.into(),
            bell,
        });
        let shared = record.clone();
        trouble::spawn_thread(move || {
            for socket in listener.incoming().take_while(|_| !shared.closed.load(SeqCst)) {
                let record = shared.clone();
                let heard = socket.and_then(|socket| {
                    trouble::spawn_thread(move || record.hear(Arc::new(socket)))
                });
                if let Err(error) = heard {
                    trouble::consider(&error);
                    std::thread::sleep(timing::poll());
                }
            }
        })?;
        Ok(Self { record, path })
    }

    pub fn select(&self, wanted: impl Fn(&Seen) -> bool) -> Vec<Seen> {
        lock(&self.record.processes).iter().filter(|seen| wanted(seen)).cloned().collect()
    }

    pub fn named(&self, script: &str, name: &str) -> Vec<Seen> {
        self.select(|seen| seen.script == script && seen.name == name)
    }

    /// What is known of the same process by now.
    pub fn latest(&self, seen: &Seen) -> Seen {
        lock(&self.record.processes)[seen.index].clone().renamed(&seen.name)
    }

    /// Ends every probe process, and waits until they have gone. Ctrl-C does not cut this short.
    pub fn end_all(&self) {
        let deadline = Instant::now() + timing::promptly();
        while Instant::now() < deadline {
            let mut processes = lock(&self.record.processes);
            let mut alive = processes.iter_mut().filter(|seen| seen.ended.is_none()).peekable();
            if alive.peek().is_none() {
                return;
            }
            for seen in alive {
                // Our own kill is not to be taken for the server's.
                seen.said_goodbye = true;
                seen.pid.map(|pid| kill(pid, Signal::SIGKILL));
                seen.socket.as_ref().map(|socket| socket.shutdown(Shutdown::Write));
            }
            drop(processes);
            std::thread::sleep(timing::poll() / 20);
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

impl Record {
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
                Event::Pong => seen.pongs += 1,
                Event::Stdin(digest) => seen.stdin = Some(digest),
                Event::Goodbye => seen.said_goodbye = true,
                Event::Hello { .. } | Event::Trouble { .. } => {}
            });
        }
        self.update(index, |seen| (seen.ended, seen.socket) = (Some(Instant::now()), None));
    }

    fn welcome(&self, (hello, bytes): (Event, usize), socket: &Arc<UnixStream>) -> Option<usize> {
        let Event::Hello { script, name, pid, facts } = hello else { return None };
        let pid = peer(socket).filter(|peer| is_the_probe(*peer, pid));
        let mut processes = lock(&self.processes);
        let index = processes.len();
        if self.closed.load(SeqCst) || script.len() + name.len() > MAX_NAMES_BYTES {
            return None;
        }
        if index >= MAX_PROCESSES {
            trouble::note(format!("a check can follow no more than {MAX_PROCESSES} processes"));
            return None;
        }
        let mut kept = bytes;
        for older in processes.iter_mut().rev().take_while(|older| older.facts_bytes > 0) {
            kept += older.facts_bytes;
            if kept > MAX_FACTS_BYTES {
                (older.facts, older.facts_bytes) = Default::default();
            }
        }
        processes.push(Seen {
            index,
            script,
            name,
            pid,
            started: Instant::now(),
            facts: Arc::new(facts.unwrap_or_default()),
            facts_bytes: bytes,
            rests: 0,
            pongs: 0,
            stdin: None,
            said_goodbye: false,
            ended: None,
            socket: Some(socket.clone()),
        });
        processes[index].order(order::WELCOME, 0);
        Some(index)
    }

    fn update(&self, index: usize, change: impl FnOnce(&mut Seen)) {
        change(&mut lock(&self.processes)[index]);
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
