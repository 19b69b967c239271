//! Removes a folder of ours, and nothing that a server has mounted or linked inside it.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat};
use nix::unistd::{UnlinkatFlags, unlinkat};

/// Each level takes a descriptor and a stack frame.
const DEEPEST: usize = 256;

/// Removes all that it can. An error is about the first thing that stays.
pub fn remove_tree(path: &Path) -> std::io::Result<()> {
    Ok(remove_at(AT_FDCWD, path, 0)?)
}

fn remove_at(parent: BorrowedFd, name: &Path, depth: usize) -> nix::Result<()> {
    match unlinkat(parent, name, UnlinkatFlags::NoRemoveDir) {
        Err(Errno::EISDIR | Errno::EPERM) => {}
        Err(Errno::ENOENT) => return Ok(()),
        removed => return removed,
    }
    // A mount point is "busy" before it is "not empty". That tells it from a plain folder even
    // when it is a bind mount, whose device is the same.
    match unlinkat(parent, name, UnlinkatFlags::RemoveDir) {
        Err(Errno::ENOTEMPTY | Errno::EEXIST) if depth < DEEPEST => {}
        removed => return removed,
    }
    // Package caches make their folders read-only.
    let _ = fchmodat(parent, name, Mode::S_IRWXU, FchmodatFlags::NoFollowSymlink);
    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let mut folder = Dir::openat(parent, name, flags, Mode::empty())?;
    let entries = folder.iter().map_while(Result::ok);
    let names: Vec<PathBuf> = entries
        .map(|entry| std::ffi::OsStr::from_bytes(entry.file_name().to_bytes()).into())
        .collect();
    let mut emptied = Ok(());
    for name in names.iter().filter(|name| name.file_name().is_some()) {
        emptied = emptied.and(remove_at(folder.as_fd(), name, depth + 1));
    }
    emptied.and_then(|()| unlinkat(parent, name, UnlinkatFlags::RemoveDir))
}
