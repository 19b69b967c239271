//! Finds the program that a command names.

use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;

use nix::NixPath;
use nix::fcntl::AtFlags;
use nix::sys::stat::fstatat;
use nix::unistd::{AccessFlags, faccessat};

use super::Environment;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Searches the command's own PATH, where `posix_spawnp` would search the server's.
pub fn find(name: &str, env: &Environment, directory: BorrowedFd) -> io::Result<CString> {
    if name.contains('/') {
        return Ok(CString::new(name)?);
    }
    let path = env.get(OsStr::new("PATH")).map_or(DEFAULT_PATH.as_ref(), OsString::as_os_str);
    let mut error = io::Error::new(io::ErrorKind::NotFound, "program not found on PATH");
    for candidate in std::env::split_paths(path).map(|folder| folder.join(name)) {
        match check(&candidate, directory) {
            Ok(()) => return Ok(CString::new(candidate.as_os_str().as_bytes())?),
            Err(other) if other.kind() == io::ErrorKind::PermissionDenied => error = other,
            Err(_) => {}
        }
    }
    Err(error)
}

/// Fails unless `path` is a file that we may run.
pub fn check(path: &(impl NixPath + ?Sized), directory: BorrowedFd) -> io::Result<()> {
    let stat = fstatat(directory, path, AtFlags::empty());
    if !stat.is_ok_and(|stat| stat.st_mode & libc::S_IFMT == libc::S_IFREG) {
        return Err(io::Error::new(io::ErrorKind::NotFound, "no such file"));
    }
    Ok(faccessat(directory, path, AccessFlags::X_OK, AtFlags::empty())?)
}
