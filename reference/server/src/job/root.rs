//! The working directory, held open, and the check that a call starts inside it.
//!
//! The check looks at an open handle and the command starts in that same handle, so a symlink
//! swapped in between changes nothing.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, bail};
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::sys::stat::{FileStat, Mode, fstat};

use crate::process::DIRECTORY_HANDLE;

pub struct Root {
    path: PathBuf,
    handle: Mutex<Arc<OwnedFd>>,
}

impl Root {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let opened = path.canonicalize().and_then(|path| {
            let handle = Mutex::new(Arc::new(open_directory(AT_FDCWD, &path)?));
            Ok(Self { path, handle })
        });
        opened.with_context(|| format!("cannot open {path:?}"))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens `directory`, absolute or relative to the root, if it lies inside the root.
    pub fn enter(&self, directory: Option<&str>) -> anyhow::Result<Arc<OwnedFd>> {
        let root = self.handle()?;
        let Some(directory) = directory else {
            return Ok(root);
        };
        let opened = open_directory(root.as_fd(), directory.as_ref())
            .with_context(|| format!("cannot open {directory:?}"))?;
        let inside = is_inside(opened.as_fd(), &fstat(&root)?)
            .with_context(|| format!("cannot tell whether {directory:?} is in {:?}", self.path))?;
        if !inside {
            bail!("{directory:?} is outside the working directory {:?}", self.path);
        }
        Ok(Arc::new(opened))
    }

    /// People delete a project and clone it again. A real directory at the same path is then
    /// the new root; a symlink is not.
    fn handle(&self) -> anyhow::Result<Arc<OwnedFd>> {
        let mut handle = self.handle.lock().unwrap_or_else(PoisonError::into_inner);
        if fstat(&**handle)?.st_nlink == 0 {
            let reopened = reopen_without_symlinks(&self.path)
                .with_context(|| format!("the working directory {:?} was deleted", self.path))?;
            *handle = Arc::new(reopened);
        }
        Ok(handle.clone())
    }
}

fn open_directory(base: BorrowedFd, path: &Path) -> io::Result<OwnedFd> {
    Ok(openat(base, path, DIRECTORY, Mode::empty())?)
}

const DIRECTORY: OFlag = DIRECTORY_HANDLE.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);

fn reopen_without_symlinks(path: &Path) -> io::Result<OwnedFd> {
    path.iter().try_fold(open_directory(AT_FDCWD, "/".as_ref())?, |parent, name| {
        Ok(openat(&parent, name, DIRECTORY | OFlag::O_NOFOLLOW, Mode::empty())?)
    })
}

/// Climbs `..` from `directory` until it meets the root or the top of the file system.
fn is_inside(directory: BorrowedFd, root: &FileStat) -> io::Result<bool> {
    let same = |a: &FileStat, b: &FileStat| (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino);
    let mut current = directory.try_clone_to_owned()?;
    loop {
        let here = fstat(&current)?;
        if same(&here, root) {
            return Ok(true);
        }
        current = open_directory(current.as_fd(), "..".as_ref())?;
        if same(&fstat(&current)?, &here) {
            return Ok(false);
        }
    }
}
