//! Files below the temporary folder. That is the user's own here, and they inherit its rights.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use crate::sys;

/// What is free on a disk. `None` where it has no such limit.
pub struct Room {
    pub bytes: Option<u64>,
    pub files: Option<u64>,
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    std::fs::create_dir(path)
}

pub fn create_private_file(path: &Path) -> io::Result<File> {
    let file = File::options().append(true).create_new(true).open(path)?;
    // Or its close may change that time, which would pass for another program's write.
    file.set_modified(SystemTime::now())?;
    Ok(file)
}

/// No other user can write there, so only a link can lead to another's files.
pub fn is_ours(file: &Metadata) -> bool {
    !file.is_symlink()
}

/// Metadata holds no such number here. A replaced file still shows by its time of change.
pub fn file_number(_: &Metadata) -> u64 {
    0
}

pub fn room(_beside: &File) -> io::Result<Room> {
    Ok(Room { bytes: Some(sys::free_bytes(&std::env::temp_dir())?), files: None })
}
