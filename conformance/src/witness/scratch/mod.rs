//! The run's scratch folder, and the folder in it that each check shares with its commands.

mod ledger;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, ensure};
use shellproof_probe::{PROBE_NAME, PROGRAM, reaper};

use self::ledger::{Ledger, MARK, Made, SCRATCH_PREFIX};
use crate::base::os::{self, OpenFolder};

/// Leaves room for our own part within the 104 bytes of a Unix socket's address.
const LONGEST_PARENT: usize = 64;

pub struct Scratch {
    ledger: Ledger,
    folders: AtomicUsize,
}

impl Scratch {
    /// Call it before any thread forks: a child that held the copy open would make it unrunnable.
    pub fn create(chosen: Option<&Path>) -> anyhow::Result<Self> {
        let is_short = |path: &PathBuf| path.as_os_str().len() <= LONGEST_PARENT;
        let parent = match chosen {
            Some(path) => fs::create_dir_all(path)
                .and_then(|()| os::canonicalize(path))
                .with_context(|| format!("cannot use --scratch-dir {}", path.display()))?,
            None => os::canonicalize(os::temp_dir()).ok().filter(is_short).unwrap_or("/tmp".into()),
        };
        let shown = parent.display();
        ensure!(parent.to_str().is_some(), "{shown} is not UTF-8; choose another --scratch-dir");
        ensure!(
            is_short(&parent),
            "--scratch-dir {shown} is too long for a Unix socket; use at most {LONGEST_PARENT} bytes"
        );
        // A chosen folder is for sharing, often with another user in a container.
        let mode = if chosen.is_some() { 0o711 } else { 0o700 };
        ledger::clear_abandoned(&parent);
        let cannot_write = || format!("cannot write in {shown}; use --scratch-dir");
        let root = make_folder(&parent, SCRATCH_PREFIX, mode).with_context(cannot_write)?;
        let ledger = Ledger::begin(&root).inspect_err(|_| _ = root.remove());
        let scratch = Self { ledger: ledger.with_context(cannot_write)?, folders: 1.into() };
        // Two copies, since a server may well `chown` or `chmod` all that is in its workspace.
        for program in [root.path.join(PROBE_NAME), scratch.reaper()] {
            os::write_program(&program, PROGRAM)
                .with_context(|| format!("cannot copy the probe to {shown}"))?;
            os::check_runnable(&program)
                .with_context(|| format!("programs cannot run in {shown}; use --scratch-dir"))?;
        }
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.ledger.root
    }

    pub fn reaper(&self) -> PathBuf {
        self.path().join(reaper::NAME)
    }

    pub fn folder(&self) -> io::Result<Folder> {
        let outer = self.path().join(self.folders.fetch_add(1, Relaxed).to_string());
        let dir = outer.join("w");
        fs::create_dir_all(&dir)?;
        let handle = OpenFolder::open(&dir)?;
        let folder = Folder { _made: Temporary(Made::at(outer.clone())?), outer, dir, handle };
        self.provide_probe(&folder).map(|()| folder)
    }

    /// Unless it is there.
    pub fn provide_probe(&self, folder: &Folder) -> io::Result<()> {
        // Not a symlink, which a server may resolve and a container cannot follow.
        let copy = self.path().join(PROBE_NAME);
        match os::share_program(&copy, folder.probe()) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                fs::copy(&copy, folder.probe()).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// A new folder in `parent`, which may be the user's own.
    pub fn folder_in(&self, parent: &Path, prefix: &str) -> io::Result<Temporary> {
        let folder = Temporary(make_folder(parent, &format!("{prefix}{MARK}"), 0o755)?);
        self.ledger.record(&folder.0).map(|()| folder)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = self.ledger.clear() {
            let cause = match error.kind() {
                io::ErrorKind::ResourceBusy => "something is mounted there".into(),
                _ => error.to_string(),
            };
            let _ = writeln!(io::stderr(), "shellproof: left {}: {cause}", self.path().display());
        }
    }
}

fn make_folder(parent: &Path, prefix: &str, mode: u32) -> io::Result<Made> {
    let mut builder = tempfile::Builder::new();
    Made::at(builder.prefix(prefix).permissions(os::permissions(mode)).tempdir_in(parent)?.keep())
}

/// A folder that goes when this is dropped.
pub struct Temporary(Made);

impl Temporary {
    pub fn path(&self) -> &Path {
        &self.0.path
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = self.0.remove();
    }
}

pub struct Folder {
    /// Holds `dir`, and whatever must lie outside it.
    pub outer: PathBuf,
    /// What `{dir}` stands for.
    pub dir: PathBuf,
    handle: OpenFolder,
    _made: Temporary,
}

impl Folder {
    pub fn probe(&self) -> PathBuf {
        self.dir.join(PROBE_NAME)
    }

    /// Makes a new file, so it never writes through a link or a mount that stands there.
    pub fn write(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        let _ = self.remove(name);
        self.handle.create_new(name)?.write_all(contents)
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        self.handle.remove(name)
    }
}
