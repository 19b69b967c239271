//! Finds the program that a command names.

use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;

use nix::fcntl::AtFlags;
use nix::sys::stat::fstatat;
use nix::unistd::{AccessFlags, faccessat};

use super::Command;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Searches the command's own PATH, where `posix_spawnp` would search the server's.
pub fn find(command: &Command) -> io::Result<CString> {
    let name = command.argv[0].as_str();
    let directory = command.directory;
    if name.contains('/') {
        return Ok(CString::new(name)?);
    }
    let path =
        command.env.get(OsStr::new("PATH")).map_or(DEFAULT_PATH.as_ref(), OsString::as_os_str);
    let mut error = io::Error::new(io::ErrorKind::NotFound, "program not found on PATH");
    for candidate in std::env::split_paths(path).map(|folder| folder.join(name)) {
        let stat = fstatat(directory, &candidate, AtFlags::empty());
        if stat.is_ok_and(|stat| stat.st_mode & libc::S_IFMT == libc::S_IFREG) {
            match faccessat(directory, &candidate, AccessFlags::X_OK, AtFlags::empty()) {
                Ok(()) => return Ok(CString::new(candidate.as_os_str().as_bytes())?),
                Err(denied) => error = denied.into(),
            }
        }
    }
    Err(error)
}
