//! The private folder of saved output.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::process::os;

pub struct Folder {
    /// Made when the first file is.
    path: PathBuf,
    is_removed: AtomicBool,
}

impl Folder {
    /// Chooses a name that nobody can guess.
    pub(super) fn below(parent: &Path) -> io::Result<Self> {
        let name = format!("shellproof-output-{:012x}", RandomState::new().hash_one(()) >> 16);
        Ok(Self { path: std::path::absolute(parent.join(name))?, is_removed: false.into() })
    }

    pub(super) fn create(&self, name: &str) -> io::Result<(PathBuf, File)> {
        if self.is_removed.load(SeqCst) {
            return Err(io::Error::other("the server is shutting down"));
        }
        // Each time, since a command or a cleaner may have removed it.
        if let Err(error) = os::create_private_folder(&self.path)
            && !self.is_ours()
        {
            return Err(io::Error::other(format!("cannot make {:?}: {error}", self.path)));
        }
        let path = self.path.join(name);
        let file = os::create_private_file(&path)?;
        Ok((path, file))
    }

    /// Takes no lock, since the guardian calls it. It enters no folder that a command made there.
    pub fn remove(&self) {
        self.is_removed.store(true, SeqCst);
        if self.is_ours() {
            for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
                let _ = fs::remove_file(entry.path());
            }
            let _ = fs::remove_dir(&self.path);
        }
    }

    /// Once the folder has been removed, anyone may put a link or a folder in its place.
    fn is_ours(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|it| it.is_dir() && os::is_ours(&it))
    }
}
