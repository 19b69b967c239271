//! Writes our files atomically.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, ensure};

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
    let replace = || {
        if !is_replaceable(path) {
            return File::options().append(true).open(path)?.write_all(contents.as_bytes());
        }
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut file = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder_of(&target))?;
        if let Ok(old) = target.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(contents.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&target).map(drop).map_err(|failure| failure.error)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

fn is_replaceable(path: &Path) -> bool {
    let is_a_descriptor =
        ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|p| path.starts_with(p));
    !is_a_descriptor && path.metadata().map_or(true, |existing| existing.is_file())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(".".as_ref())
}
