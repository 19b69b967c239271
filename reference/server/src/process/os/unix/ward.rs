//! The guardian's process, and the socket by which it learns that the server has gone.

use std::ffi::CStr;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, dup2_stdin, setsid};

use super::{platform, sys};

const HAND_OVER_PATIENCE: Duration = Duration::from_secs(1);

pub struct Ward {
    pub pid: Pid,
    lifeline: UnixStream,
}

/// The guardian's end, which is its stdin.
pub struct Lifeline(());

impl Ward {
    pub const NAME: &CStr = c"shellproof-ward";

    /// Runs `life` in a copy of this process.
    pub fn start(life: impl FnOnce(Lifeline)) -> io::Result<Self> {
        let (theirs, lifeline) = UnixStream::pair()?;
        if let Some(pid) = sys::fork()? {
            return Ok(Self { pid, lifeline });
        }
        // Out of reach of signals meant for the server.
        let _ = SigSet::all().thread_set_mask();
        let _ = setsid();
        platform::rename_this_process(Self::NAME);
        // The host, and each command, must see EOF when the server closes its end.
        if dup2_stdin(theirs).is_ok() {
            sys::close_all_but_stdin();
            life(Lifeline(()));
        }
        sys::exit_at_once()
    }

    /// Returns once it has closed its lifeline.
    pub fn wake(&mut self) -> io::Result<()> {
        kill(self.pid, Signal::SIGCONT)?;
        self.lifeline.set_read_timeout(Some(HAND_OVER_PATIENCE))?;
        self.lifeline.write_all(b".")?;
        let _ = self.lifeline.read_to_end(&mut Vec::new());
        Ok(())
    }

    /// By SIGKILL, which also ends one that somebody has stopped.
    pub fn end(self) {
        let _ = kill(self.pid, Signal::SIGKILL);
        let _ = waitpid(self.pid, None);
    }
}

impl Lifeline {
    /// Returns true after `wake`, and false at EOF, which comes from a dead server.
    pub fn wait(&self) -> io::Result<bool> {
        Ok(sys::read_a_byte_of_stdin()? > 0)
    }

    pub fn close(self) {
        let _ = nix::unistd::close(libc::STDIN_FILENO);
    }
}
