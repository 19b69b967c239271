//! Stands between probes and the witness, as `ssh -R` does, and fails when the leader of an
//! orphan is told to go on.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use shellproof_probe::order;

#[derive(Clone, Copy, PartialEq)]
pub enum Failure {
    /// It closes the orphan's connection, and serves on.
    CutsOne,
    /// It closes that, and every later one.
    GoesAway,
    /// It keeps that one open, and passes on nothing more, not even its end.
    FallsSilent,
}

pub struct Forwarder {
    pub address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    /// Both connections of the latest orphan.
    orphan: Mutex<Vec<Arc<TcpStream>>>,
    silenced: Mutex<Vec<Arc<TcpStream>>>,
    is_away: AtomicBool,
    is_dropped: AtomicBool,
}

impl Forwarder {
    pub fn to(witness: SocketAddr, failure: Failure) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let forwarder = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = forwarder.state.clone();
        spawn(move || {
            let callers = listener.incoming().flatten();
            for probe in callers.take_while(|_| !state.is_dropped.load(SeqCst)) {
                let onward = TcpStream::connect(witness).ok();
                let Some(onward) = onward.filter(|_| !state.is_away.load(SeqCst)) else { continue };
                let [probe, onward] = [probe, onward].map(Arc::new);
                for ends in [[probe.clone(), onward.clone()], [onward, probe]] {
                    let state = state.clone();
                    spawn(move || state.pass_on(&ends, failure));
                }
            }
        });
        forwarder
    }
}

impl State {
    fn pass_on(&self, ends @ [from, to]: &[Arc<TcpStream>; 2], failure: Failure) {
        let is_silenced = || self.silenced.lock().unwrap().iter().any(|it| Arc::ptr_eq(it, from));
        let mut block = [0; 64 << 10];
        while let Ok(length @ 1..) = (&**from).read(&mut block) {
            let has =
                |word: &str| block[..length].windows(word.len()).any(|it| it == word.as_bytes());
            if has("Hello") && has("orphan") {
                *self.orphan.lock().unwrap() = ends.to_vec();
            } else if block[..length] == [order::GO_ON, 0] {
                self.fail(failure);
            }
            if !is_silenced() {
                let _ = (&**to).write_all(&block[..length]);
            }
        }
        if !is_silenced() {
            let _ = to.shutdown(Shutdown::Write);
        }
    }

    fn fail(&self, failure: Failure) {
        for end in self.orphan.lock().unwrap().drain(..) {
            self.is_away.store(failure == Failure::GoesAway, SeqCst);
            if failure == Failure::FallsSilent {
                self.silenced.lock().unwrap().push(end);
            } else {
                let _ = end.shutdown(Shutdown::Both);
            }
        }
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.state.is_dropped.store(true, SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}
