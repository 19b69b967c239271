//! Unix.

mod floor;

use std::fs::File;
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, poll};

pub use self::floor::{ENVIRONMENT, Floor, FloorRun};

pub fn is_readable_within(file: &File, milliseconds: u8) -> bool {
    poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLIN)], milliseconds) == Ok(1)
}
