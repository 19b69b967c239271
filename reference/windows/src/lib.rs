//! What the server needs of Windows. On other systems this crate is empty.

#![cfg(windows)]

mod command;
mod directory;
mod files;
mod job;
mod pipe;
mod program;
mod startup;
#[allow(unsafe_code)]
mod sys;
mod text;

pub use dunce::canonicalize;

pub use self::command::Launch;
pub use self::directory::{Directory, Identity};
pub use self::files::{create_private_file, create_private_folder, file_number, is_ours, room};
pub use self::job::{Job, end_descendants_with_this_process};
pub use self::pipe::{InputPipe, OutputPipe, pipe};
pub use self::program::{check_program, find_program};
pub use self::startup::{complete_environment, shutdown_on_signals};
pub use self::sys::keep_stdio_private;

type Environment = std::collections::BTreeMap<std::ffi::OsString, std::ffi::OsString>;
