//! Files, by more than their paths.

pub use std::env::temp_dir;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
pub use std::fs::{canonicalize, hard_link as share_program};
use std::io;
use std::os::unix::ffi::OsStrExt;
pub use std::os::unix::fs::symlink;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use nix::unistd::{AccessFlags, UnlinkatFlags, access, geteuid, unlinkat};

/// How an error about a missing file ends.
pub const NO_SUCH_FILE: &str = "(os error 2)";

pub fn permissions(mode: u32) -> Permissions {
    Permissions::from_mode(mode)
}

/// The device and the inode.
pub fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

pub fn identity_of(file: &File) -> io::Result<(u64, u64)> {
    Ok(identity(&file.metadata()?))
}

/// A symlink's is its own.
pub fn identity_at(path: &Path) -> io::Result<(u64, u64)> {
    Ok(identity(&path.symlink_metadata()?))
}

pub fn is_this_users(file: &Metadata) -> bool {
    file.uid() == geteuid().as_raw()
}

pub fn names_our_stdout(path: &Path) -> bool {
    path == Path::new("/dev/stdout")
}

pub fn names_a_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| path.starts_with(name))
}

/// A name or a value that need not be text.
pub fn os_str(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

pub fn write_program(path: &Path, program: &[u8]) -> io::Result<()> {
    fs::write(path, program)?;
    fs::set_permissions(path, permissions(0o755))
}

pub fn check_runnable(program: &Path) -> io::Result<()> {
    Ok(access(program, AccessFlags::X_OK)?)
}

/// It follows no link, and does not wait for the other end of a pipe.
pub fn open_to_append(path: &Path) -> io::Result<File> {
    File::options().append(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}

pub fn lock(file: &File) -> io::Result<()> {
    file.lock()
}

pub fn try_lock(file: &File) -> bool {
    file.try_lock().is_ok()
}

/// A folder as it was when it was opened, whatever has been mounted or linked in its place since.
pub struct OpenFolder(File);

impl OpenFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(Self)
    }

    pub fn create_new(&self, name: &str) -> io::Result<File> {
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        Ok(openat(&self.0, name, flags, Mode::from_bits_truncate(0o666))?.into())
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        Ok(unlinkat(&self.0, name, UnlinkatFlags::NoRemoveDir)?)
    }
}
