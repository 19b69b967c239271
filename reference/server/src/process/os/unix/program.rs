//! Finds the program that a command names.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use nix::fcntl::AtFlags;
use nix::sys::stat::fstatat;
use nix::unistd::{AccessFlags, faccessat};

use super::directory::Directory;
use crate::process::Environment;

/// What stands before a service's command line.
pub const SYSTEM_SHELL: [&str; 2] = ["/bin/sh", "-c"];
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Searches the command's own PATH, where `posix_spawnp` would search the server's.
pub fn find_program(name: &str, env: &Environment, directory: &Directory) -> io::Result<PathBuf> {
    if name.contains('/') {
        return Ok(name.into());
    }
    let path = env.get(OsStr::new("PATH")).map_or(DEFAULT_PATH.as_ref(), OsString::as_os_str);
    let mut error = io::Error::new(io::ErrorKind::NotFound, "program not found on PATH");
    for candidate in std::env::split_paths(path).map(|folder| folder.join(name)) {
        match check_program(&candidate, directory) {
            Ok(()) => return Ok(candidate),
            Err(other) if other.kind() == io::ErrorKind::PermissionDenied => error = other,
            Err(_) => {}
        }
    }
    Err(error)
}

/// Fails unless `path` is a file that we may run.
pub fn check_program(path: &Path, directory: &Directory) -> io::Result<()> {
    let stat = fstatat(directory.as_fd(), path, AtFlags::empty());
    if !stat.is_ok_and(|stat| stat.st_mode & libc::S_IFMT == libc::S_IFREG) {
        return Err(io::Error::new(io::ErrorKind::NotFound, "no such file"));
    }
    Ok(faccessat(directory.as_fd(), path, AccessFlags::X_OK, AtFlags::empty())?)
}
