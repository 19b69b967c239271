//! The list of the folders that a run has made, by which the next run clears a killed one's.
//!
//! It lies in the scratch folder, and is locked for as long as its run lives.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::remove::remove_tree;

const LEDGER_NAME: &str = "folders";
pub const SCRATCH_PREFIX: &str = "sp-";
/// In the name of every folder that is made outside the scratch folder.
pub const MARK: &str = "shellproof-";

/// A folder that we made, and not whatever else may come to have its path.
#[derive(Deserialize, Serialize)]
pub struct Made {
    pub path: PathBuf,
    inode: u64,
}

impl Made {
    pub fn at(path: PathBuf) -> io::Result<Self> {
        Ok(Self { inode: path.symlink_metadata()?.ino(), path })
    }

    fn is_still_there(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|now| now.is_dir() && now.ino() == self.inode)
    }

    pub fn remove(&self) -> nix::Result<()> {
        if self.is_still_there() { remove_tree(&self.path) } else { Ok(()) }
    }
}

pub struct Ledger {
    file: File,
    pub root: PathBuf,
}

impl Ledger {
    pub fn begin(root: &Made) -> io::Result<Self> {
        let mut options = File::options();
        let file = options.append(true).create_new(true).open(root.path.join(LEDGER_NAME))?;
        // Where there are no locks, no later run gets one either.
        let _ = file.lock();
        let ledger = Self { file, root: root.path.clone() };
        ledger.record(root).map(|()| ledger)
    }

    pub fn record(&self, made: &Made) -> io::Result<()> {
        (&self.file).write_all(format!("{}\n", serde_json::to_string(made)?).as_bytes())
    }

    /// The ledger itself goes last, so that a later run can finish what this one could not.
    pub fn clear(&self) -> io::Result<()> {
        let path = self.root.join(LEDGER_NAME);
        let entries = serde_json::Deserializer::from_reader(BufReader::new(File::open(&path)?));
        let mut entries = entries.into_iter::<Made>().map_while(Result::ok);
        // A copy that somebody has kept is theirs.
        if !entries.next().is_some_and(|root| root.path == self.root && root.is_still_there()) {
            return Ok(());
        }
        let is_marked = |made: &Made| {
            made.path.file_name().is_some_and(|name| name.to_string_lossy().contains(MARK))
        };
        let mut cleared = Ok(());
        for outside in entries.filter(is_marked) {
            cleared = cleared.and(outside.remove());
        }
        for inside in fs::read_dir(&self.root)?.flatten().filter(|entry| entry.path() != path) {
            cleared = cleared.and(remove_tree(&inside.path()));
        }
        Ok(cleared.and_then(|()| remove_tree(&self.root))?)
    }
}

/// Clears what this user's runs that no longer live have left in `parent`.
pub fn clear_abandoned(parent: &Path) {
    let is_scratch = |entry: &fs::DirEntry| {
        let is_our_folder =
            |it: fs::Metadata| it.is_dir() && it.uid() == nix::unistd::geteuid().as_raw();
        entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX)
            && entry.metadata().is_ok_and(is_our_folder)
    };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten().filter(is_scratch) {
        let mut options = File::options();
        options.append(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        if let Ok(file) = options.open(entry.path().join(LEDGER_NAME))
            && file.try_lock().is_ok()
        {
            let _ = Ledger { file, root: entry.path() }.clear();
        }
    }
}
