//! Finds the program that a command names.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Directory, Environment};

/// PATHEXT also lists scripts, which only a shell can start.
const RUNNABLE: [&str; 4] = ["exe", "com", "cmd", "bat"];

/// Searches the command's own PATH, or else the system's folder, with each ending in PATHEXT.
pub fn find_program(name: &str, env: &Environment, directory: &Directory) -> io::Result<PathBuf> {
    // The search lists the folder of what it finds, and a shell's holds thousands of files.
    if Path::new(name).is_absolute() && check_program(name.as_ref(), directory).is_ok() {
        return Ok(name.into());
    }
    let own = env.iter().find(|(name, _)| name.eq_ignore_ascii_case("PATH"));
    let path = own.map_or_else(|| crate::sys::system_folder().into(), |(_, path)| path.clone());
    let mut found = which::which_in_all(name, Some(path), &directory.path).into_iter().flatten();
    let program = found.find(|program| check_program(program, directory).is_ok());
    let place = if name.contains(['/', '\\']) { "" } else { " on PATH" };
    program
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, format!("program not found{place}")))
}

/// Fails unless `path` is a file of a kind that can be started.
pub fn check_program(path: &Path, directory: &Directory) -> io::Result<()> {
    let ending = path.extension().unwrap_or_default();
    let is_runnable = RUNNABLE.iter().any(|known| ending.eq_ignore_ascii_case(known));
    // A Store app's alias is a link that only a start can follow.
    let is_a_file = directory.path.join(path).symlink_metadata().is_ok_and(|it| !it.is_dir());
    if is_runnable && is_a_file {
        return Ok(());
    }
    Err(io::Error::new(io::ErrorKind::NotFound, "no such program"))
}
