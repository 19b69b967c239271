//! What the standard library's sockets cannot do.

use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::time::Duration;

use shellproof_probe::os::{Listener, Socket};
use socket2::{Domain, SockRef, Type};

use super::Pid;

pub fn listen_at(path: &Path) -> io::Result<Listener> {
    Listener::bind(path)
}

pub fn peer(socket: &Socket) -> Option<Pid> {
    socket.peer().map(|pid| Pid::from_raw(pid as i32))
}

/// A loopback port that refuses connections until `start_listening`.
pub fn reserve_port() -> io::Result<TcpListener> {
    let socket = socket2::Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
    Ok(socket.into())
}

pub fn start_listening(port: &TcpListener) -> io::Result<()> {
    SockRef::from(port).listen(i32::MAX)
}

/// No pipe has a name in a folder here, so there is never one of these.
pub enum NamedPipe {}

impl NamedPipe {
    pub fn from_one(_: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn from_many(path: &Path) -> io::Result<Self> {
        Self::from_one(path)
    }

    pub fn to_one(path: &Path) -> io::Result<Self> {
        Self::from_one(path)
    }

    pub fn remove_name(&self) {}

    pub fn has_news_within(&self, _: Option<Duration>) -> bool {
        match *self {}
    }

    pub fn send(&self, _: &[u8]) -> io::Result<()> {
        match *self {}
    }

    pub fn locked_by(&self) -> Option<Pid> {
        match *self {}
    }
}

impl Read for &NamedPipe {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        match **self {}
    }
}
