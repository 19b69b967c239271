//! A directory that is held open, so that no change to its path can swap it for another.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::sys::stat::{FileStat, Mode, fstat, lstat};

use super::platform::DIRECTORY_HANDLE;

const FLAGS: OFlag = DIRECTORY_HANDLE.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);

pub struct Directory {
    handle: OwnedFd,
    pub identity: Identity,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Identity(libc::dev_t, libc::ino_t);

impl Identity {
    /// A symlink's is its own.
    pub fn at(path: &Path) -> Option<Self> {
        lstat(path).ok().map(Self::of)
    }

    fn of(stat: FileStat) -> Self {
        Self(stat.st_dev, stat.st_ino)
    }
}

impl Directory {
    /// `path` is absolute.
    pub fn open_without_symlinks(path: &Path) -> io::Result<Self> {
        path.iter().try_fold(Self::open("/".as_ref())?, |parent, name| {
            Self::open_at(parent.as_fd(), name.as_ref(), OFlag::O_NOFOLLOW)
        })
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        Self::open_at(AT_FDCWD, path, OFlag::empty())
    }

    /// `path` is absolute, or relative to this one.
    pub fn join(&self, path: &str) -> io::Result<Self> {
        Self::open_at(self.as_fd(), path.as_ref(), OFlag::empty())
    }

    pub fn is_deleted(&self) -> bool {
        fstat(&self.handle).is_ok_and(|it| it.st_nlink == 0)
    }

    pub(super) fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }

    fn open_at(base: BorrowedFd, path: &Path, flags: OFlag) -> io::Result<Self> {
        let handle = openat(base, path, FLAGS | flags, Mode::empty())?;
        Ok(Self { identity: Identity::of(fstat(&handle)?), handle })
    }
}
