//! Named pipes, which reach into a sandbox that forbids sockets.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{F_GETLK, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};

/// A read waits, and a write never does. The mode of its folder decides who may open it.
pub struct NamedPipe {
    file: File,
    path: PathBuf,
}

impl NamedPipe {
    /// For one writer, whose end is the pipe's.
    pub fn from_one(path: &Path) -> io::Result<Self> {
        Self::create(path, false, 0o622)
    }

    /// For any number of writers, ourselves among them.
    pub fn from_many(path: &Path) -> io::Result<Self> {
        Self::create(path, true, 0o622)
    }

    pub fn to_one(path: &Path) -> io::Result<Self> {
        Self::create(path, true, 0o644)
    }

    fn create(path: &Path, writes: bool, mode: u32) -> io::Result<Self> {
        mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR)?;
        let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW;
        let file = File::options().read(true).write(writes).custom_flags(flags).open(path)?;
        // The server can write in the folder too.
        if !file.metadata()?.file_type().is_fifo() {
            return Err(ErrorKind::InvalidInput.into());
        }
        file.set_permissions(super::permissions(mode))?;
        Ok(Self { file, path: path.into() })
    }

    /// Whoever has it open keeps it.
    pub fn remove_name(&self) {
        let _ = fs::remove_file(&self.path);
    }

    /// Whether something is written within `limit`, or a writer comes and goes.
    pub fn has_news_within(&self, limit: Option<Duration>) -> bool {
        let limit = limit.and_then(|it| it.try_into().ok()).unwrap_or(PollTimeout::NONE);
        loop {
            match poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)], limit) {
                Err(Errno::EINTR) => {}
                ready => return ready != Ok(0),
            }
        }
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.file).write_all(bytes)
    }

    /// The process that holds a lock on it, by its id in our PID namespace.
    pub fn locked_by(&self) -> Option<Pid> {
        let mut lock = libc::flock {
            l_type: libc::F_WRLCK as _,
            l_whence: libc::SEEK_SET as _,
            l_start: 0,
            l_len: 0,
            l_pid: 0,
        };
        fcntl(&self.file, F_GETLK(&mut lock)).ok()?;
        (lock.l_pid > 0).then(|| Pid::from_raw(lock.l_pid))
    }
}

impl Read for &NamedPipe {
    fn read(&mut self, block: &mut [u8]) -> io::Result<usize> {
        loop {
            self.has_news_within(None);
            match (&self.file).read(block) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                done => return done,
            }
        }
    }
}
