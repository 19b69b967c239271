//! What the standard library's sockets cannot do.

use std::io;
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::path::Path;

use nix::fcntl::{F_SETFD, FdFlag, fcntl};
use nix::sys::socket::{
    self, AddressFamily, Backlog, SockFlag, SockType, SockaddrIn, getsockopt, sockopt,
};
use nix::unistd::Pid;
use shellproof_probe::os::Socket;

/// The mode of the folder that it is in decides who may connect.
pub fn listen_at(path: &Path) -> io::Result<UnixListener> {
    let listener = UnixListener::bind(path)?;
    std::fs::set_permissions(path, super::files::permissions(0o666))?;
    Ok(listener)
}

pub fn peer(socket: &Socket) -> Option<Pid> {
    #[cfg(target_os = "linux")]
    let pid = getsockopt(socket, sockopt::PeerCredentials).ok()?.pid();
    #[cfg(not(target_os = "linux"))]
    let pid = getsockopt(socket, sockopt::LocalPeerPid).ok()?;
    (pid > 0).then(|| Pid::from_raw(pid))
}

/// A loopback port that refuses connections until `start_listening`.
pub fn reserve_port() -> io::Result<TcpListener> {
    #[cfg(target_os = "linux")]
    let flags = SockFlag::SOCK_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = SockFlag::empty();
    let fd = socket::socket(AddressFamily::Inet, SockType::Stream, flags, None)?;
    fcntl(&fd, F_SETFD(FdFlag::FD_CLOEXEC))?;
    socket::bind(fd.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, 0))?;
    Ok(fd.into())
}

pub fn start_listening(port: &TcpListener) -> io::Result<()> {
    Ok(socket::listen(port, Backlog::MAXCONN)?)
}
