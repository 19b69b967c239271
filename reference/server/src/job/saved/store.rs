//! The private folder of saved output, and its limits.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::process::lock;

const MAX_TOTAL_BYTES: usize = 256 << 20;
const MAX_FILES: usize = 4096;

pub struct Store {
    /// Made when the first file is.
    folder: PathBuf,
    files: Mutex<Files>,
}

#[derive(Default)]
struct Files {
    /// The oldest has the lowest.
    by_number: BTreeMap<u64, SavedFile>,
    made: u64,
    bytes: usize,
}

struct SavedFile {
    path: PathBuf,
    /// Held here, since a removed file takes up its space for as long as it is open.
    writer: Option<File>,
    bytes: usize,
}

impl Store {
    /// Chooses a name below `parent` that nobody can guess.
    pub fn new(parent: &Path) -> io::Result<Self> {
        let name = format!("shellproof-output-{:012x}", RandomState::new().hash_one(()) >> 16);
        Ok(Self { folder: std::path::absolute(parent.join(name))?, files: Mutex::default() })
    }

    pub(super) fn create(&self, name: &str) -> io::Result<u64> {
        // Each time, since a command or a cleaner may have removed it.
        if let Err(error) = DirBuilder::new().mode(0o700).create(&self.folder)
            && !self.is_ours()
        {
            return Err(io::Error::other(format!("cannot make {:?}: {error}", self.folder)));
        }
        let mut files = lock(&self.files);
        files.made += 1;
        let number = files.made;
        if files.by_number.len() == MAX_FILES {
            files.remove_oldest_but(number);
        }
        let path = self.folder.join(format!("{number}.{name}"));
        let writer = File::options().append(true).create_new(true).mode(0o600).open(&path)?;
        files.by_number.insert(number, SavedFile { path, writer: Some(writer), bytes: 0 });
        Ok(number)
    }

    /// After an error the file is gone, which gives a full disk its room back.
    pub(super) fn append(&self, number: u64, bytes: &[u8]) -> io::Result<()> {
        let mut files = lock(&self.files);
        files.by_number.get_mut(&number).ok_or_else(displaced)?.bytes += bytes.len();
        files.bytes += bytes.len();
        while files.bytes > MAX_TOTAL_BYTES {
            files.remove_oldest_but(number);
        }
        let writer = files.by_number[&number].writer.as_ref();
        let written = writer.map_or(Ok(()), |mut writer| writer.write_all(bytes));
        written.inspect_err(|_| files.remove(number))
    }

    pub(super) fn close(&self, number: u64) {
        lock(&self.files).by_number.entry(number).and_modify(|file| file.writer = None);
    }

    pub(super) fn path(&self, number: u64) -> io::Result<PathBuf> {
        let path = lock(&self.files).by_number.get(&number).ok_or_else(displaced)?.path.clone();
        if !path.is_file() {
            return Err(io::Error::other("its file was deleted"));
        }
        Ok(path)
    }

    /// Takes no lock, since the guardian calls it. It enters no folder that a command made there.
    pub fn remove_folder(&self) {
        if self.is_ours() {
            for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
                let _ = fs::remove_file(entry.path());
            }
            let _ = fs::remove_dir(&self.folder);
        }
    }

    /// Once the folder has been removed, anyone may put a link or a folder in its place.
    fn is_ours(&self) -> bool {
        let user = nix::unistd::geteuid().as_raw();
        self.folder.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == user)
    }
}

impl Files {
    fn remove_oldest_but(&mut self, spared: u64) {
        if let Some(&oldest) = self.by_number.keys().find(|number| **number != spared) {
            self.remove(oldest);
        }
    }

    fn remove(&mut self, number: u64) {
        if let Some(file) = self.by_number.remove(&number) {
            self.bytes -= file.bytes;
            let _ = fs::remove_file(file.path);
        }
    }
}

fn displaced() -> io::Error {
    io::Error::other("its file was removed to make room for newer output")
}
