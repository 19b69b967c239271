//! Our ends of a command's stdin, stdout and stderr.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::net::unix::pipe::{Receiver, Sender};

pub use super::platform::pipe;

const READ_SIZE: usize = 64 * 1024;
/// The most that a pipe holds without privileges. More than this after the sweep comes from a
/// detached process.
const LAST_DRAIN: usize = 1024 * 1024;

pub struct InputPipe(Sender);

impl InputPipe {
    pub fn new(fd: OwnedFd) -> io::Result<Self> {
        Sender::from_owned_fd(fd).map(Self)
    }

    pub async fn writable(&self) -> io::Result<()> {
        self.0.writable().await
    }

    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_write(bytes)
    }
}

pub struct OutputPipe {
    receiver: Receiver,
    /// Spares a call four reads, two of them before its reply.
    is_at_eof: AtomicBool,
}

impl OutputPipe {
    pub fn new(fd: OwnedFd) -> io::Result<Self> {
        fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { receiver: Receiver::from_owned_fd_unchecked(fd)?, is_at_eof: false.into() })
    }

    /// Hands over what the pipe still holds, without waiting for more.
    pub fn drain(&self, mut sink: impl FnMut(&[u8])) {
        let mut drained = 0;
        while drained <= LAST_DRAIN
            && let Ok(length @ 1..) = self.read(&mut sink)
        {
            drained += length;
        }
    }

    pub async fn discard(self) {
        while self.next(|_| ()).await {
            tokio::task::yield_now().await;
        }
    }

    /// Hands the next bytes to `sink`, or returns false at EOF.
    pub async fn next(&self, mut sink: impl FnMut(&[u8])) -> bool {
        // Unlike `readable`, this gives way to other tasks during a flood.
        while std::future::poll_fn(|cx| self.receiver.poll_read_ready(cx)).await.is_ok() {
            match self.receiver.try_io(|| self.read(&mut sink)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return read.is_ok_and(|length| length > 0),
            }
        }
        false
    }

    /// One buffer serves all calls, so that a waiting call costs no memory.
    fn read(&self, mut sink: impl FnMut(&[u8])) -> io::Result<usize> {
        if self.is_at_eof.load(Relaxed) {
            return Ok(0);
        }
        thread_local!(static BUFFER: std::cell::RefCell<Vec<u8>> = vec![0; READ_SIZE].into());
        BUFFER.with_borrow_mut(|buffer| {
            let length = nix::unistd::read(&self.receiver, buffer)?;
            self.is_at_eof.store(length == 0, Relaxed);
            sink(&buffer[..length]);
            Ok(length)
        })
    }
}
