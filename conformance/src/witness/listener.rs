//! Hears what the probes say over any line, and keeps it within bounds.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufReader, Read};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use shellproof_probe::{Digest, Event, Facts, order, wire};

use super::line::Line;
use crate::base::notifier::Notifier;
use crate::base::os::Pid;
use crate::base::sync::lock;
use crate::base::trouble;

/// A server that restarts a command in a tight loop must not fill our memory.
const MAX_PROCESSES: usize = 20_000;
/// Checks read the facts of recent processes alone, so older ones give way.
const MAX_FACTS_BYTES: usize = 4 << 20;
/// A hello holds the whole environment.
const MAX_HELLO_BYTES: usize = 4 << 20;
const MAX_NAMES_BYTES: usize = 512;
const MAX_EVENT_BYTES: usize = 2 << 10;
/// Only one connection at a time may be in the middle of a hello longer than this.
const USUAL_HELLO_BYTES: usize = 32 << 10;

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
    /// It ignores SIGTERM.
    pub is_stubborn: bool,
    pub is_regrouped: bool,
    pub said_goodbye: bool,
    pub ended: Option<Instant>,
    pub line: Option<Arc<dyn Line>>,
    pub can_be_lost: bool,
}

#[derive(Default)]
pub struct Record {
    pub sightings: Mutex<Vec<Sighting>>,
    /// Scripts whose probes are kept waiting for their welcome. Lock it after `sightings`.
    pub held_back: Mutex<HashSet<String>>,
    /// Encoded, by name, for probes that cannot read the folder.
    pub scripts: Mutex<HashMap<String, Arc<[u8]>>>,
    pub notifier: Notifier,
    pub closed: AtomicBool,
    pub hurried: AtomicBool,
    long_hello: Mutex<()>,
}

impl Record {
    pub fn new(notifier: Notifier) -> Self {
        Self { notifier, ..Self::default() }
    }

    /// Follows one process to its end. `greeted` is called once it is on record.
    pub fn hear(&self, incoming: impl Read, line: Arc<dyn Line>, greeted: impl FnOnce()) {
        let mut reader = BufReader::new(incoming);
        let mut next = |limit: usize| {
            let length = wire::receive_length(&mut reader).filter(|length| *length <= limit)?;
            let _alone = (length > USUAL_HELLO_BYTES).then(|| lock(&self.long_hello));
            let event = wire::receive_value(&mut reader, length)?;
            if let Event::Trouble(errno) = event {
                trouble::consider(&io::Error::from_raw_os_error(errno));
            }
            Some((event, length))
        };
        let Some(index) = next(MAX_HELLO_BYTES).and_then(|hello| self.welcome(hello, &line)) else {
            return line.hang_up();
        };
        greeted();
        self.notifier.notify();
        while let Some((event, _)) = next(MAX_EVENT_BYTES) {
            self.update(index, |seen| match event {
                Event::Resting => seen.rests += 1,
                Event::Writing => seen.wrote_at = Some(Instant::now()),
                Event::Pong => seen.pongs += 1,
                Event::Stdin(digest) => seen.stdin = Some(digest),
                Event::Nonblocking(fd @ 0..3) => seen.nonblocking[fd as usize] = true,
                Event::Goodbye => seen.said_goodbye = true,
                Event::Stubborn => seen.is_stubborn = true,
                Event::Regrouped => seen.is_regrouped = true,
                Event::Hello(..) | Event::Nonblocking(_) | Event::Trouble(_) => {}
            });
        }
        self.update(index, |seen| {
            seen.ended = Some(Instant::now());
            seen.line = None;
        });
    }

    fn welcome(&self, (hello, bytes): (Event, usize), line: &Arc<dyn Line>) -> Option<usize> {
        let Event::Hello(script, name, pid, facts) = hello else { return None };
        let can_be_lost = line.can_be_lost();
        // Over TCP it takes a search, and no check asks about a child's process.
        let pid = (!can_be_lost || facts.is_some()).then(|| line.process(&script, pid)).flatten();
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
        // Before the probe may go on, or load could make a delay after it look too short.
        let started = Instant::now();
        if !lock(&self.held_back).contains(&script) {
            line.send(&[order::WELCOME, 0]);
        }
        sightings.push(Sighting {
            script,
            name,
            pid,
            started,
            facts: facts.unwrap_or_default().into(),
            facts_bytes: bytes,
            rests: 0,
            releases: 0,
            wrote_at: None,
            pongs: 0,
            stdin: None,
            nonblocking: [false; 3],
            is_stubborn: false,
            is_regrouped: false,
            said_goodbye: false,
            ended: None,
            line: Some(line.clone()),
            can_be_lost,
        });
        Some(index)
    }

    fn update(&self, index: usize, change: impl FnOnce(&mut Sighting)) {
        change(&mut lock(&self.sightings)[index]);
        self.notifier.notify();
    }
}
