//! A named pipe in the place of a Unix socket. A file at the socket's path holds its name.
//!
//! Loopback TCP would not do: a process that exits resets its connections, which can cost its goodbye.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::sys;
use crate::event::SOCKET_NAME;
use crate::line::Line;

const PREFIX: &str = r"\\.\pipe\shellproof-";
const FOR_A_FREE_INSTANCE: Duration = Duration::from_secs(30);
const ERROR_PIPE_BUSY: i32 = 231;

/// One thread may write while another reads.
pub struct Socket(File);

impl Socket {
    pub fn connect(path: impl AsRef<Path>) -> io::Result<Self> {
        let number = fs::read_to_string(path)?.parse().map_err(|_| ErrorKind::InvalidData)?;
        Self::dial(number)
    }

    pub fn pair() -> io::Result<(Self, Self)> {
        let listener = Listener::new()?;
        Ok((Self::dial(listener.number)?, listener.accept()?.0))
    }

    fn dial(number: u64) -> io::Result<Self> {
        let began = Instant::now();
        let mut options = File::options();
        options.read(true).write(true).custom_flags(sys::OVERLAPPED);
        loop {
            match options.open(format!("{PREFIX}{number}")) {
                Err(error)
                    if error.raw_os_error() == Some(ERROR_PIPE_BUSY)
                        && began.elapsed() < FOR_A_FREE_INSTANCE =>
                {
                    std::thread::sleep(Duration::from_millis(2));
                }
                opened => return opened.map(Self),
            }
        }
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// An empty message, which reads as EOF unless other bytes are read with it.
    pub fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        sys::write_pipe(&self.0, &[]).map(drop)
    }

    /// The process that connected, by the system's word.
    pub fn peer(&self) -> Option<u32> {
        sys::client_of(&self.0)
    }
}

impl Read for &Socket {
    fn read(&mut self, block: &mut [u8]) -> io::Result<usize> {
        sys::read_pipe(&self.0, block, Duration::MAX)
    }
}

impl Read for Socket {
    fn read(&mut self, block: &mut [u8]) -> io::Result<usize> {
        (&*self).read(block)
    }
}

impl Write for &Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        sys::write_pipe(&self.0, bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Only this user's processes on this machine can write to it.
pub struct Listener {
    number: u64,
    waiting: Mutex<File>,
}

impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let listener = Self::new()?;
        fs::write(path, listener.number.to_string()).map(|()| listener)
    }

    fn new() -> io::Result<Self> {
        let number = RandomState::new().hash_one(std::process::id());
        Ok(Self { number, waiting: sys::create_pipe(&format!("{PREFIX}{number}"), true)?.into() })
    }

    /// As a socket's, whose caller has an address.
    pub fn accept(&self) -> io::Result<(Socket, ())> {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        sys::await_client(&waiting)?;
        let next = sys::create_pipe(&format!("{PREFIX}{}", self.number), false)?;
        Ok((Socket(std::mem::replace(&mut waiting, next)), ()))
    }
}

pub struct FolderLine(Socket);

impl FolderLine {
    pub fn open(folder: &Path) -> io::Result<Self> {
        Socket::connect(folder.join(SOCKET_NAME)).map(Self)
    }
}

impl Line for FolderLine {
    fn receive(&self, mut message: &mut [u8], limit: Duration) -> io::Result<()> {
        while !message.is_empty() {
            match sys::read_pipe(&self.0.0, message, limit)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                length => message = &mut message[length..],
            }
        }
        Ok(())
    }

    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.0).write_all(bytes)
    }

    fn continue_on_input(&self) {}
}
