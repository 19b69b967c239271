//! The floor: a command started directly with `posix_spawn`, two pipes read, the exit awaited.
//!
//! Whatever can be prepared once is prepared off the clock, so no server can do less.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, posix_spawn};
use nix::sys::wait::{WaitStatus, waitpid};

use crate::ENVIRONMENT;

pub struct Floor {
    argv: Vec<CString>,
    env: Vec<CString>,
    null: File,
    buffer: Vec<u8>,
}

pub struct Output {
    pub exit_code: i32,
    /// On stdout and stderr together.
    pub bytes: u64,
}

impl Floor {
    /// The first word is the program's path.
    pub fn new(argv: &[&str]) -> Self {
        let c_string = |text: String| CString::new(text).expect("no NUL");
        Self {
            argv: argv.iter().map(|word| c_string(word.to_string())).collect(),
            env: ENVIRONMENT.map(|(name, value)| c_string(format!("{name}={value}"))).into(),
            null: File::open("/dev/null").expect("/dev/null opens"),
            buffer: vec![0; 1 << 16],
        }
    }

    pub fn run(&mut self) -> Output {
        self.try_run().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.argv))
    }

    fn try_run(&mut self) -> io::Result<Output> {
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        let mut actions = PosixSpawnFileActions::init()?;
        actions.add_dup2(self.null.as_raw_fd(), 0)?;
        actions.add_dup2(their_stdout.as_raw_fd(), 1)?;
        actions.add_dup2(their_stderr.as_raw_fd(), 2)?;
        let (program, attributes) = (self.argv[0].as_c_str(), PosixSpawnAttr::init()?);
        let child = posix_spawn(program, &actions, &attributes, &self.argv, &self.env)?;
        drop((their_stdout, their_stderr));

        let (mut open, mut bytes) = (vec![stdout, stderr], 0);
        while !open.is_empty() {
            let mut watched: Vec<_> =
                open.iter().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
            poll(&mut watched, PollTimeout::NONE)?;
            let ready: Vec<bool> = watched.iter().map(|pipe| pipe.any() == Some(true)).collect();
            for index in (0..open.len()).rev().filter(|index| ready[*index]) {
                match open[index].read(&mut self.buffer)? {
                    0 => drop(open.remove(index)),
                    length => bytes += length as u64,
                }
            }
        }
        match waitpid(child, None)? {
            WaitStatus::Exited(_, exit_code) => Ok(Output { exit_code, bytes }),
            status => Err(io::Error::other(format!("it ended with {status:?}"))),
        }
    }
}
