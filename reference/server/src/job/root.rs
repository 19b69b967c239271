//! The working directory, held open, and the check that a call starts inside it.
//!
//! The check looks at an open handle and the command starts in that same handle, so a symlink
//! swapped in between changes nothing.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, bail};

use crate::process::lock;
use crate::process::os::{Directory, Identity, canonicalize};

pub struct Root {
    path: PathBuf,
    /// Absolute, with its symlinks.
    pub as_given: PathBuf,
    handle: Mutex<Arc<Directory>>,
}

impl Root {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let opened = canonicalize(path).and_then(|real| {
            let handle = Mutex::new(Arc::new(Directory::open(&real)?));
            Ok(Self { path: real, as_given: std::path::absolute(path)?, handle })
        });
        opened.with_context(|| format!("cannot open {path:?}"))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens `directory`, absolute or relative to the root, if it lies inside the root.
    pub fn enter(&self, directory: Option<&str>) -> anyhow::Result<Arc<Directory>> {
        let (root, displacement) = self.handle();
        let hint = displacement.map_or(String::new(), |note| format!(" ({note})"));
        let Some(directory) = directory else {
            return Ok(root);
        };
        let opened =
            root.join(directory).with_context(|| format!("cannot open {directory:?}{hint}"))?;
        let opened = Arc::new(opened);
        let inside = is_inside(opened.clone(), &root)
            .with_context(|| format!("cannot tell whether {directory:?} is in {:?}", self.path))?;
        if !inside {
            bail!("{directory:?} is outside the working directory {:?}{hint}", self.path);
        }
        Ok(opened)
    }

    /// What to tell of it, if it is no longer at its path.
    pub fn displacement(&self) -> Option<String> {
        self.handle().1
    }

    /// People delete or move a project, and clone it again. A real directory at the same path is
    /// then the new root; a symlink is not. Until there is one, commands start in the old one,
    /// even if deleted: they can make the new one from there.
    fn handle(&self) -> (Arc<Directory>, Option<String>) {
        let mut handle = lock(&self.handle);
        if Identity::at(&self.path) != Some(handle.identity) {
            let Ok(reopened) = Directory::open_without_symlinks(&self.path) else {
                let fate = if handle.is_deleted() { "deleted" } else { "moved" };
                let note = format!(
                    "the working directory was {fate}, and commands start in the {fate} one until \
                     a real directory stands at its path: with no directory argument, run mkdir -p {:?}",
                    self.path
                );
                return (handle.clone(), Some(note));
            };
            *handle = Arc::new(reopened);
        }
        (handle.clone(), None)
    }
}

/// Climbs `..` from `directory` until it meets the root or the top of the file system.
fn is_inside(mut directory: Arc<Directory>, root: &Directory) -> io::Result<bool> {
    while directory.identity != root.identity {
        let parent = directory.join("..")?;
        if parent.identity == directory.identity {
            return Ok(false);
        }
        directory = Arc::new(parent);
    }
    Ok(true)
}
