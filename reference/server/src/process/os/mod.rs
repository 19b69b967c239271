//! All that depends on the platform. Each offers the same names.
//!
//! A `Tree` is a session on Unix, and a job object on Windows. There the system ends every tree
//! with the server, so a `Ward` starts no process.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use self::unix::{
    CAN_DETACH, Pid, canonicalize, complete_environment,
    directory::{Directory, Identity},
    estate::Estate,
    files::{create_private_file, create_private_folder, file_number, is_ours, room},
    member::{Member, State},
    pipe::{InputPipe, OutputPipe, pipe},
    platform::ExitWatch,
    prepare_this_process,
    program::{SYSTEM_SHELL, check_program, find_program},
    readers::{Readers, watch_for_idleness},
    shutdown_on_signals, signal_name,
    slot::Slot,
    tree::Tree,
    trees::{Launch, Trees},
    ward::{Lifeline, Ward},
};
#[cfg(windows)]
pub use self::windows::*;
