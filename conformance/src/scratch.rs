//! The run's scratch folder, and the folder in it that each check shares with its commands.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, ensure};
use nix::unistd::{AccessFlags, access};
use tempfile::TempDir;

use crate::probe::PROBE_NAME;

/// Leaves room for our own part within the 104 bytes of a Unix socket's address.
const LONGEST_PARENT: usize = 64;

pub struct Scratch {
    root: TempDir,
    folders: AtomicUsize,
}

impl Scratch {
    /// Call it before any thread forks: a child that held the copy open would make it unrunnable.
    pub fn create(chosen: Option<&Path>) -> anyhow::Result<Self> {
        let is_short = |path: &PathBuf| path.as_os_str().len() <= LONGEST_PARENT;
        let parent = match chosen {
            Some(path) => fs::create_dir_all(path)
                .and_then(|()| path.canonicalize())
                .with_context(|| format!("cannot use --scratch-dir {}", path.display()))?,
            None => {
                std::env::temp_dir().canonicalize().ok().filter(is_short).unwrap_or("/tmp".into())
            }
        };
        let shown = parent.display();
        ensure!(parent.to_str().is_some(), "{shown} is not UTF-8; choose another --scratch-dir");
        ensure!(
            is_short(&parent),
            "--scratch-dir {shown} is too long for a Unix socket; use at most {LONGEST_PARENT} bytes"
        );
        // A chosen folder is for sharing, often with another user in a container.
        let mode = Permissions::from_mode(if chosen.is_some() { 0o711 } else { 0o700 });
        let root = tempfile::Builder::new().prefix("sp-").permissions(mode).tempdir_in(&parent);
        let root = root.with_context(|| format!("cannot write in {shown}; use --scratch-dir"))?;
        let (harness, probe) = (std::env::current_exe()?, root.path().join(PROBE_NAME));
        fs::hard_link(&harness, &probe)
            .or_else(|_| fs::copy(&harness, &probe).map(drop))
            .with_context(|| format!("cannot copy the probe to {shown}"))?;
        access(&probe, AccessFlags::X_OK)
            .with_context(|| format!("programs cannot run in {shown}; use --scratch-dir"))?;
        Ok(Self { root, folders: AtomicUsize::new(1) })
    }

    pub fn folder(&self) -> io::Result<Folder> {
        let outer = self.root.path().join(self.folders.fetch_add(1, Relaxed).to_string());
        let folder = Folder { dir: outer.join("w"), outer };
        fs::create_dir_all(&folder.dir)?;
        // Not a symlink, which a server may resolve and a container cannot follow.
        let master = self.root.path().join(PROBE_NAME);
        fs::hard_link(&master, folder.probe())
            .or_else(|_| fs::copy(&master, folder.probe()).map(drop))?;
        Ok(folder)
    }
}

pub struct Folder {
    /// Holds `dir`, and whatever must lie outside it.
    pub outer: PathBuf,
    /// What `{dir}` stands for.
    pub dir: PathBuf,
}

impl Folder {
    pub fn probe(&self) -> PathBuf {
        self.dir.join(PROBE_NAME)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.outer);
    }
}

/// Scratch paths are checked to be UTF-8 when the run starts.
pub fn text_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
