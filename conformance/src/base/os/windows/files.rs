//! Files, by more than their paths.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

pub use dunce::canonicalize;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_SHARE_READ,
};

use crate::base::clock;
use crate::base::words::text_of;

/// How an error about a missing file ends.
pub const NO_SUCH_FILE: &str = "(os error 2)";

/// The user's, unless its path needs quotes: cmd and PowerShell share no way to run such a program.
pub fn temp_dir() -> PathBuf {
    let own = canonicalize(std::env::temp_dir()).unwrap_or_default();
    if super::shell_word(&text_of(&own)) == text_of(&own) {
        return own;
    }
    PathBuf::from(std::env::var_os("SystemRoot").unwrap_or(r"C:\Windows".into())).join("Temp")
}

/// Those of a plain file that can be written. Who may use it is inherited from its folder.
pub fn permissions(_mode: u32) -> Permissions {
    let own = std::env::current_exe().and_then(fs::metadata).expect("this program is a file");
    let mut permissions = own.permissions();
    #[allow(clippy::permissions_set_readonly_false, reason = "here it gives nobody a right")]
    permissions.set_readonly(false);
    permissions
}

/// The volume and the file's number on it. Pipes cannot be told apart, and have zeros.
pub fn identity_of(file: &File) -> io::Result<(u64, u64)> {
    if !winapi_util::file::typ(file)?.is_disk() {
        return Ok((0, 0));
    }
    winapi_util::file::information(file).map(|it| (it.volume_serial_number(), it.file_index()))
}

/// A link's is its own.
pub fn identity_at(path: &Path) -> io::Result<(u64, u64)> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
    identity_of(&File::options().access_mode(0).custom_flags(flags).open(path)?)
}

/// Metadata names no owner here. Another user's ledger cannot be opened for writing.
pub fn is_this_users(_: &Metadata) -> bool {
    true
}

pub fn names_our_stdout(_: &Path) -> bool {
    false
}

pub fn names_a_descriptor(path: &Path) -> bool {
    ["NUL", "CON"].iter().any(|device| path.as_os_str().eq_ignore_ascii_case(device))
}

/// Names and values are text here, so other bytes give an empty one.
pub fn os_str(bytes: &[u8]) -> &OsStr {
    str::from_utf8(bytes).unwrap_or_default().as_ref()
}

/// A junction, which unlike a symbolic link needs no privilege.
pub fn symlink(folder: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    junction::create(folder, &link).map_err(|error| {
        let _ = fs::remove_dir(link);
        io::Error::new(ErrorKind::Unsupported, error)
    })
}

/// A copy, since no name of a program can be removed while it runs under another.
pub fn share_program(program: impl AsRef<Path>, name: impl AsRef<Path>) -> io::Result<()> {
    io::copy(&mut File::open(program)?, &mut File::create_new(name)?).map(drop)
}

pub fn write_program(path: &Path, program: &[u8]) -> io::Result<()> {
    fs::write(path, program)
}

/// A virus scanner may have taken it away.
pub fn check_runnable(program: &Path) -> io::Result<()> {
    File::open(program).map(drop)
}

/// It follows no link, and fails while anybody else has the file open for writing.
pub fn open_to_append(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.append(true).share_mode(FILE_SHARE_READ);
    options.custom_flags(FILE_FLAG_OPEN_REPARSE_POINT).open(path)
}

/// To have it open is enough for `open_to_append`. A lock here would keep even us from reading it.
pub fn lock(_: &File) -> io::Result<()> {
    Ok(())
}

/// `open_to_append` has shown that nobody holds it.
pub fn try_lock(_: &File) -> bool {
    true
}

pub struct OpenFolder(PathBuf);

impl OpenFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(path.into()))
    }

    pub fn create_new(&self, name: &str) -> io::Result<File> {
        File::create_new(self.0.join(name))
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        once_it_is_free(|| fs::remove_file(self.0.join(name)))
    }
}

/// Removes a file, or a folder with all in it. It follows no link.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let remove = || match path.symlink_metadata() {
        Ok(found) if found.is_file() => fs::remove_file(path),
        Ok(_) => fs::remove_dir_all(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    };
    once_it_is_free(remove)
}

/// A process holds its program and its directory until a moment after its end.
fn once_it_is_free(remove: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let began = Instant::now();
    loop {
        match remove() {
            Err(error)
                if error.kind() != ErrorKind::NotFound
                    && began.elapsed() < clock::chore_limit() =>
            {
                std::thread::sleep(clock::poll_interval());
            }
            removed => return removed,
        }
    }
}
