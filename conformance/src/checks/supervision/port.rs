//! A port that a healthcheck can wait for.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::fcntl::{F_SETFD, FdFlag, fcntl};
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, SockaddrIn};

use crate::contract::Checked;

/// A loopback port that refuses connections until it is opened. It is bound all along, so
/// nothing else can take it.
pub struct Port(OwnedFd);

impl Port {
    pub fn closed() -> Checked<Self> {
        #[cfg(target_os = "linux")]
        let flags = SockFlag::SOCK_CLOEXEC;
        #[cfg(not(target_os = "linux"))]
        let flags = SockFlag::empty();
        let fd = socket::socket(AddressFamily::Inet, SockType::Stream, flags, None)
            .map_err(io::Error::from)?;
        fcntl(&fd, F_SETFD(FdFlag::FD_CLOEXEC)).map_err(io::Error::from)?;
        socket::bind(fd.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, 0)).map_err(io::Error::from)?;
        Ok(Self(fd))
    }

    pub fn address(&self) -> String {
        socket::getsockname::<SockaddrIn>(self.0.as_raw_fd())
            .map(|address| address.to_string())
            .unwrap_or_default()
    }

    pub fn open(&self) -> Checked {
        Ok(socket::listen(&self.0, Backlog::MAXCONN).map_err(io::Error::from)?)
    }
}
