//! A port that a healthcheck can wait for.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use crate::base::{os, trouble};
use crate::contract::{Checked, timing};
use crate::lab::policy::Readiness;

const LONGEST_REQUEST: u64 = 64 << 10;

/// A loopback port that refuses connections until it is opened. It is bound all along, so
/// nothing else can take it.
pub struct Port {
    socket: TcpListener,
    address: SocketAddr,
    readiness: Readiness,
    /// What requests are answered with. The thread that answers ends when this has gone.
    status: OnceLock<Arc<AtomicU16>>,
}

impl Port {
    pub fn closed(readiness: Readiness) -> Checked<Self> {
        let socket = os::reserve_port()?;
        Ok(Self { address: socket.local_addr()?, socket, readiness, status: OnceLock::new() })
    }

    /// Its key and value in a healthcheck.
    pub fn entry(&self) -> (&'static str, String) {
        self.readiness.entry(&self.address.to_string())
    }

    pub fn open(&self) -> Checked {
        match self.readiness {
            Readiness::Tcp => self.accept_silently(),
            Readiness::Http => self.answer_with(200),
        }
    }

    /// The kernel completes each connection, and nothing reads from it.
    pub fn accept_silently(&self) -> Checked {
        Ok(os::start_listening(&self.socket)?)
    }

    pub fn answer_with(&self, code: u16) -> Checked {
        if let Some(status) = self.status.get() {
            status.store(code, SeqCst);
            return Ok(());
        }
        self.accept_silently()?;
        let listener = self.socket.try_clone()?;
        let status = Arc::downgrade(self.status.get_or_init(|| Arc::new(code.into())));
        Ok(trouble::spawn_thread(move || {
            for caller in listener.incoming() {
                let Some(code) = status.upgrade().map(|it| it.load(SeqCst)) else { return };
                let _ = caller.inspect_err(trouble::consider).and_then(|it| answer(&it, code));
            }
        })?)
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        if self.status.take().is_some() {
            // Wakes the thread that accepts.
            let _ = TcpStream::connect_timeout(&self.address, timing::settle_time());
        }
    }
}

fn answer(mut caller: &TcpStream, code: u16) -> io::Result<()> {
    caller.set_read_timeout(Some(timing::about()))?;
    // To close with the request unread would reset the connection.
    for line in BufReader::new(caller.take(LONGEST_REQUEST)).lines() {
        if line?.is_empty() {
            break;
        }
    }
    let reason = if code == 200 { "OK" } else { "Service Unavailable" };
    let head =
        format!("HTTP/1.1 {code} {reason}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    caller.write_all(head.as_bytes())
}
