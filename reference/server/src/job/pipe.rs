//! Our end of a command's stdout or stderr.

use std::io;
use std::os::fd::OwnedFd;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::net::unix::pipe::Receiver;

const READ_SIZE: usize = 64 * 1024;
/// The most that a pipe holds without privileges. More than this after the sweep comes from a
/// detached process.
const LAST_DRAIN: usize = 1024 * 1024;

pub struct OutputPipe(Receiver);

impl OutputPipe {
    pub fn new(fd: OwnedFd) -> io::Result<Self> {
        fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Receiver::from_owned_fd_unchecked(fd).map(Self)
    }

    /// Hands bytes to `sink` as they come, until EOF.
    pub async fn pump(&self, mut sink: impl FnMut(&[u8])) {
        while self.next(&mut sink).await {}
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

    pub async fn forward_to_log(self) {
        let mut bytes = Vec::new();
        while self.next(|read| bytes.extend_from_slice(read)).await {
            shellproof_common::log::forward(std::mem::take(&mut bytes)).await;
        }
    }

    /// Hands the next bytes to `sink`, or returns false at EOF.
    async fn next(&self, mut sink: impl FnMut(&[u8])) -> bool {
        // Unlike `readable`, this gives way to other tasks during a flood.
        while std::future::poll_fn(|cx| self.0.poll_read_ready(cx)).await.is_ok() {
            match self.0.try_io(|| self.read(&mut sink)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return read.is_ok_and(|length| length > 0),
            }
        }
        false
    }

    /// One buffer serves all calls, so that a waiting call costs no memory.
    fn read(&self, mut sink: impl FnMut(&[u8])) -> io::Result<usize> {
        thread_local!(static BUFFER: std::cell::RefCell<Vec<u8>> = vec![0; READ_SIZE].into());
        BUFFER.with_borrow_mut(|buffer| {
            let length = nix::unistd::read(&self.0, buffer)?;
            sink(&buffer[..length]);
            Ok(length)
        })
    }
}
