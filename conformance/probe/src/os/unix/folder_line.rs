//! The line through the harness's folder: its socket, or named pipes where sockets are forbidden.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::numbers::*;
use super::{Socket, continue_on_input, sys};
use crate::event::{DOOR_NAME, SOCKET_NAME, pipe_names};
use crate::line::Line;

const FOR_PIPES: Duration = Duration::from_secs(10);

pub struct FolderLine {
    incoming: Arc<File>,
    outgoing: Arc<File>,
}

impl FolderLine {
    pub fn open(folder: &Path) -> io::Result<Self> {
        match Socket::connect(folder.join(SOCKET_NAME)) {
            Ok(socket) => {
                let socket = Arc::new(File::from(OwnedFd::from(socket)));
                Ok(Self { incoming: socket.clone(), outgoing: socket })
            }
            Err(first) => Self::ask_for_pipes(folder)
                .map_err(|error| io::Error::other(format!("{first}; and by files: {error}"))),
        }
    }

    fn ask_for_pipes(folder: &Path) -> io::Result<Self> {
        let number = RandomState::new().hash_one(std::process::id());
        open_pipe(&folder.join(DOOR_NAME), true)?.write_all(&number.to_le_bytes())?;
        let [up, down] = pipe_names(number).map(|name| folder.join(name));
        let began = Instant::now();
        // The witness makes this one last.
        let outgoing = loop {
            match open_pipe(&up, true) {
                Err(_) if began.elapsed() < FOR_PIPES => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                opened => break opened?,
            }
        };
        let incoming = open_pipe(&down, false)?;
        // The kernel tells the witness who holds a lock.
        sys::lock_for_reading(incoming.as_raw_fd());
        Ok(Self { incoming: incoming.into(), outgoing: outgoing.into() })
    }
}

/// Does not wait for the other end to be opened.
fn open_pipe(path: &Path, writes: bool) -> io::Result<File> {
    let pipe = File::options().read(!writes).write(writes).custom_flags(O_NONBLOCK).open(path)?;
    sys::control(pipe.as_raw_fd(), F_SETFL, 0);
    Ok(pipe)
}

impl Line for FolderLine {
    fn receive(&self, message: &mut [u8], limit: Duration) -> io::Result<()> {
        let began = Instant::now();
        loop {
            let left = limit.checked_sub(began.elapsed()).ok_or(ErrorKind::TimedOut)?;
            let left = left.as_millis().try_into().unwrap_or(i32::MAX);
            if sys::await_ready([self.incoming.as_raw_fd()], POLLIN, left) == [true] {
                return (&*self.incoming).read_exact(message);
            }
        }
    }

    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        (&*self.outgoing).write_all(bytes)
    }

    fn continue_on_input(&self) {
        continue_on_input(&*self.incoming);
    }
}
