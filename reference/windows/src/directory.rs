//! A directory that is held open, so that nobody can move it or put another in its place.

use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_SHARE_READ, FILE_SHARE_WRITE,
    FILE_TRAVERSE,
};

pub struct Directory {
    _held: File,
    /// With no links in it.
    pub(crate) path: PathBuf,
    pub identity: Identity,
}

/// The volume, and the file's number on it.
#[derive(Clone, Copy, PartialEq)]
pub struct Identity(u64, u64);

impl Identity {
    /// A link's is its own.
    pub fn at(path: &Path) -> Option<Self> {
        hold(path).and_then(|file| Self::of(&file)).ok()
    }

    fn of(file: &File) -> io::Result<Self> {
        let facts = winapi_util::file::information(file)?;
        Ok(Self(facts.volume_serial_number(), facts.file_index()))
    }
}

impl Directory {
    /// `path` is absolute.
    pub fn open_without_symlinks(path: &Path) -> io::Result<Self> {
        let opened = Some(Self::open(path)?).filter(|opened| opened.path == path);
        opened.ok_or_else(|| io::Error::other("it is reached through a link"))
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let path = dunce::canonicalize(path)?;
        let held = hold(&path)?;
        if !held.metadata()?.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        Ok(Self { identity: Identity::of(&held)?, _held: held, path })
    }

    /// `path` is absolute, or relative to this one.
    pub fn join(&self, path: &str) -> io::Result<Self> {
        Self::open(&self.path.join(path))
    }

    pub fn is_deleted(&self) -> bool {
        !self.path.exists()
    }
}

/// As a process holds its working directory: others may do all but delete or rename it.
fn hold(path: &Path) -> io::Result<File> {
    File::options()
        .access_mode(FILE_TRAVERSE)
        .share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT)
        .open(path)
}
