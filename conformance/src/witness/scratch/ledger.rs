//! The list of the folders that a run has made, by which the next run clears a killed one's.
//!
//! It lies in the scratch folder, and is locked for as long as its run lives.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::os::{self, remove_tree};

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
        Ok(Self { inode: os::identity_at(&path)?.1, path })
    }

    fn is_still_there(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|now| now.is_dir())
            && os::identity_at(&self.path).is_ok_and(|now| now.1 == self.inode)
    }

    pub fn remove(&self) -> io::Result<()> {
        if self.is_still_there() { remove_tree(&self.path) } else { Ok(()) }
    }
}

pub struct Ledger {
    file: Option<File>,
    pub root: PathBuf,
}

impl Ledger {
    pub fn begin(root: &Made) -> io::Result<Self> {
        let mut options = File::options();
        let file = options.append(true).create_new(true).open(root.path.join(LEDGER_NAME))?;
        // Where there are no locks, no later run gets one either.
        let _ = os::lock(&file);
        let ledger = Self { file: Some(file), root: root.path.clone() };
        ledger.record(root).map(|()| ledger)
    }

    pub fn record(&self, made: &Made) -> io::Result<()> {
        let mut file = self.file.as_ref().ok_or(io::ErrorKind::NotFound)?;
        file.write_all(format!("{}\n", serde_json::to_string(made)?).as_bytes())
    }

    /// The ledger itself goes last, so that a later run can finish what this one could not.
    pub fn clear(&mut self) -> io::Result<()> {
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
        // Windows may keep a folder for as long as a file in it is open.
        self.file.take_if(|_| !os::IS_POSIX);
        cleared.and_then(|()| remove_tree(&self.root))
    }
}

/// Clears what this user's runs that no longer live have left in `parent`.
pub fn clear_abandoned(parent: &Path) {
    let is_scratch = |entry: &fs::DirEntry| {
        let is_our_folder = |it: fs::Metadata| it.is_dir() && os::is_this_users(&it);
        entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX)
            && entry.metadata().is_ok_and(is_our_folder)
    };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten().filter(is_scratch) {
        if let Ok(file) = os::open_to_append(&entry.path().join(LEDGER_NAME))
            && os::try_lock(&file)
        {
            let _ = Ledger { file: Some(file), root: entry.path() }.clear();
        }
    }
}
