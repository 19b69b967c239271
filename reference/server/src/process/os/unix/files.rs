//! Files that only this user may read.

use std::fs::{DirBuilder, File, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

/// What is free on a disk. `None` where it has no such limit.
pub struct Room {
    pub bytes: Option<u64>,
    pub files: Option<u64>,
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

pub fn create_private_file(path: &Path) -> io::Result<File> {
    File::options().append(true).create_new(true).mode(0o600).open(path)
}

pub fn is_ours(file: &Metadata) -> bool {
    file.uid() == nix::unistd::geteuid().as_raw()
}

/// No other file on its disk has the same.
pub fn file_number(file: &Metadata) -> u64 {
    file.ino()
}

#[allow(clippy::useless_conversion, reason = "the counts are narrower on macOS")]
pub fn room(beside: &File) -> io::Result<Room> {
    let disk = nix::sys::statvfs::fstatvfs(beside)?;
    let bytes = u64::from(disk.blocks_available()).saturating_mul(disk.fragment_size());
    Ok(Room {
        bytes: (disk.blocks() > 0).then_some(bytes),
        files: (disk.files() > 0).then_some(u64::from(disk.files_available())),
    })
}
