//! One probe process's socket to the witness.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::event::{Event, SOCKET_NAME, order};
use crate::sys;

/// The status of a probe that outlived its use.
pub const ABANDONED: i32 = 70;

pub struct Link {
    socket: Arc<UnixStream>,
    go_on: mpsc::Receiver<u8>,
}

impl Link {
    /// Returns once the witness has the process on record, so that no reply can overtake that.
    pub fn open(folder: &Path, hello: &Event, lifetime: Duration) -> io::Result<Self> {
        let socket = Arc::new(UnixStream::connect(folder.join(SOCKET_NAME))?);
        socket.set_read_timeout(Some(lifetime))?;
        send(&socket, hello);
        let (sender, go_on) = mpsc::channel();
        let listener = socket.clone();
        // A thread, so that a probe blocked on its stdio still answers, and still ends.
        let listening = std::thread::Builder::new().spawn(move || {
            let mut message = [0; 2];
            while (&*listener).read_exact(&mut message).is_ok() {
                match message {
                    [order::PING, _] => send(&listener, &Event::Pong),
                    [_, value] => drop(sender.send(value)),
                }
            }
            send(&listener, &Event::Goodbye);
            std::process::exit(ABANDONED);
        });
        listening.inspect_err(|error| send(&socket, &Event::trouble(error)))?;
        let link = Self { socket, go_on };
        link.wait();
        Ok(link)
    }

    /// For a process that has no link of its own.
    pub fn complain(folder: &Path, error: &io::Error) -> io::Result<()> {
        send(&UnixStream::connect(folder.join(SOCKET_NAME))?, &Event::trouble(error));
        Ok(())
    }

    pub fn tell(&self, event: &Event) {
        send(&self.socket, event);
    }

    pub fn wait(&self) -> u8 {
        self.go_on.recv().unwrap_or_else(|_| std::process::exit(ABANDONED))
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// In a child: lets go of the parent's socket, so that EOF on it means the parent's death.
    pub fn disown(&self) {
        sys::close_after_fork(self.socket());
    }
}

fn send(mut socket: &UnixStream, event: &Event) {
    if let Ok(mut line) = serde_json::to_vec(event) {
        line.push(b'\n');
        let _ = socket.write_all(&line);
    }
}
