//! Writes our files atomically.

use std::fs::{File, Permissions};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};

use super::os;

/// Fails now if `write` would fail for want of a folder, so that a long run is not wasted.
pub fn check_writable(path: &Path) -> anyhow::Result<()> {
    ensure!(!path.is_dir(), "cannot write {}: it is a directory", path.display());
    if is_replaceable(path) {
        tempfile::tempfile_in(folder_of(path))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// A reader sees the old file or the new one, never a part. A device or a pipe is written to.
pub fn write(path: &Path, contents: &str) -> anyhow::Result<()> {
    write_with(path, contents.as_bytes(), None)
}

/// The same, and anybody may run it.
pub fn write_program(path: &Path, program: &[u8]) -> anyhow::Result<()> {
    write_with(path, program, Some(os::permissions(0o755)))
}

fn write_with(path: &Path, contents: &[u8], mode: Option<Permissions>) -> anyhow::Result<()> {
    let replace = || {
        if !is_replaceable(path) {
            return File::options().append(true).open(path)?.write_all(contents);
        }
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut file = tempfile::Builder::new()
            .permissions(os::permissions(0o666))
            .tempfile_in(folder_of(&target))?;
        if let Some(mode) = mode.or_else(|| Some(target.metadata().ok()?.permissions())) {
            file.as_file().set_permissions(mode)?;
        }
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        file.persist(&target).map(drop).map_err(|failure| failure.error)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

fn is_replaceable(path: &Path) -> bool {
    !os::names_a_descriptor(path) && path.metadata().map_or(true, |existing| existing.is_file())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(".".as_ref())
}
