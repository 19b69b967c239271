//! Links over TCP: one port for the whole run, and a token for each check's witness.
//!
//! A connection that has not shown a token can make us hold a few hundred bytes, and no more than
//! so many such connections are kept.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::Instant;

use shellproof_probe::tcp::{self, Knock};
use shellproof_probe::{order, wire};

use super::line::Line;
use super::listener::Record;
use crate::base::os::{self, Pid};
use crate::base::sync::lock;
use crate::base::{clock, trouble};
use crate::contract::timing;

const MAX_KNOCK_BYTES: usize = 512;
/// Connections that have yet to say hello. The oldest gives way, so a flood keeps no probe out.
const MAX_STRANGERS: usize = 256;
/// After this many probes that are not among this machine's processes, none is looked for.
const MAX_SEARCHES_IN_VAIN: usize = 8;
const OTHER_VERSION: &str = "the installed probe belongs to another version of shellproof\nhint: \
                             replace it with what `shellproof probe --output FILE` writes";

pub struct Port {
    shared: Arc<Shared>,
    bound: SocketAddr,
    /// `HOST:PORT`, as the commands know it.
    pub address: String,
    accepting: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    /// By token.
    records: Mutex<HashMap<String, Weak<Record>>>,
    strangers: Mutex<VecDeque<Arc<TcpStream>>>,
    last_knock: Mutex<Option<Instant>>,
    closed: AtomicBool,
    has_found_a_process: AtomicBool,
    searches: AtomicUsize,
}

/// Letters that nobody can guess.
pub fn random_word() -> io::Result<String> {
    let random = ring::rand::generate::<[u8; 12]>(&ring::rand::SystemRandom::new());
    Ok(tcp::spell(&random.map_err(|_| io::Error::other("no random numbers"))?.expose()))
}

impl Port {
    /// `known_as` gives the commands' name for the address that was bound.
    pub fn listen(at: SocketAddr, known_as: impl Fn(SocketAddr) -> String) -> io::Result<Self> {
        let listener = TcpListener::bind(at)?;
        let bound = listener.local_addr()?;
        let shared = Arc::<Shared>::default();
        let ours = shared.clone();
        let accepting = std::thread::Builder::new().spawn(move || {
            for stream in listener.incoming().take_while(|_| !ours.closed.load(SeqCst)) {
                if let Err(error) = stream.and_then(|stream| ours.take(stream)) {
                    trouble::consider(&error);
                    std::thread::sleep(clock::poll_interval());
                }
            }
        })?;
        Ok(Self { shared, bound, address: known_as(bound), accepting: Some(accepting) })
    }

    /// Returns what the names of the record's scripts must end with.
    pub(super) fn admit(&self, record: &Arc<Record>) -> io::Result<String> {
        let token = random_word()?;
        let mut records = lock(&self.shared.records);
        records.retain(|_, record| record.strong_count() > 0);
        records.insert(token.clone(), Arc::downgrade(record));
        Ok(tcp::suffix(&token, &self.address))
    }

    /// When a probe of any check last got through.
    pub fn last_knock(&self) -> Option<Instant> {
        *lock(&self.shared.last_knock)
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.shared.closed.store(true, SeqCst);
        let mut own = self.bound;
        if own.ip().is_unspecified() {
            let [four, six] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
            own.set_ip(if own.is_ipv4() { four } else { six });
        }
        // A run that starts again needs the port.
        if TcpStream::connect_timeout(&own, clock::chore_limit()).is_ok() {
            let _ = self.accepting.take().map(JoinHandle::join);
        }
    }
}

impl Shared {
    fn take(self: &Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let stream = Arc::new(stream);
        let mut strangers = lock(&self.strangers);
        if strangers.len() == MAX_STRANGERS {
            let _ = strangers.pop_front().map(|oldest| oldest.shutdown(Shutdown::Both));
        }
        strangers.push_back(stream.clone());
        let shared = self.clone();
        trouble::spawn_thread(move || {
            shared.serve(&stream);
            shared.forget(&stream);
        })
    }

    fn forget(&self, stream: &Arc<TcpStream>) {
        lock(&self.strangers).retain(|other| !Arc::ptr_eq(other, stream));
    }

    fn serve(self: &Arc<Self>, stream: &Arc<TcpStream>) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        stream.set_write_timeout(Some(timing::patience())).ok()?;
        stream.set_read_timeout(Some(timing::patience())).ok()?;
        let length = wire::receive_length(&**stream).filter(|it| *it <= MAX_KNOCK_BYTES)?;
        let knock: Knock = wire::receive_value(&**stream, length)?;
        let record = lock(&self.records).get(tcp::token_in(&knock.script)?).and_then(Weak::upgrade);
        let record = record.filter(|record| !record.closed.load(SeqCst));
        let line = TcpLine { stream: stream.clone(), shared: self.clone() };
        if knock.reports_loss {
            record.inspect(|_| trouble::note("a probe lost its TCP link to shellproof"));
            line.hang_up();
            return None;
        }
        let record = record?;
        if knock.version != tcp::VERSION {
            trouble::note(OTHER_VERSION);
            return None;
        }
        let script = lock(&record.scripts).get(&knock.script)?.clone();
        *lock(&self.last_knock) = Some(Instant::now());
        line.send(&script);
        record.hear(&**stream, Arc::new(line), || {
            self.forget(stream);
            let _ = stream.set_read_timeout(None);
        });
        Some(())
    }
}

struct TcpLine {
    stream: Arc<TcpStream>,
    shared: Arc<Shared>,
}

impl Line for TcpLine {
    fn send(&self, bytes: &[u8]) {
        let _ = (&*self.stream).write_all(bytes);
    }

    fn hang_up(&self) {
        self.send(&[order::LEAVE, 0]);
        let _ = self.stream.shutdown(Shutdown::Write);
    }

    /// A container's processes are this machine's too. The token makes the script's name ours alone.
    fn process(&self, script: &str, own_id: u32) -> Option<Pid> {
        let Shared { has_found_a_process, searches, .. } = &*self.shared;
        if !has_found_a_process.load(SeqCst)
            && searches.fetch_add(1, SeqCst) >= MAX_SEARCHES_IN_VAIN
        {
            return None;
        }
        os::find_by_argument(script, own_id).inspect(|_| has_found_a_process.store(true, SeqCst))
    }

    fn can_be_lost(&self) -> bool {
        true
    }
}
