//! Our stdin and stdout, whatever kind of file the host has made them.
//!
//! tokio's own stdio costs a thread hop per message, so it serves only terminals and files.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

const HANG_UP_POLL: Duration = Duration::from_millis(100);
/// What `poll` reports for a socket whose peer has only stopped writing.
#[cfg(target_os = "linux")]
const HALF_CLOSED: PollFlags = PollFlags::from_bits_retain(libc::POLLRDHUP);
#[cfg(not(target_os = "linux"))]
const HALF_CLOSED: PollFlags = PollFlags::POLLHUP;

pub type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub fn stdin() -> io::Result<Reader> {
    Ok(match classify(io::stdin().as_fd())? {
        Stream::Pipe(file) => Box::new(pipe::Receiver::from_file(file)?),
        Stream::Socket(socket) => Box::new(socket),
        Stream::Other => Box::new(tokio::io::stdin()),
    })
}

pub fn stdout() -> io::Result<Writer> {
    Ok(match classify(io::stdout().as_fd())? {
        Stream::Pipe(file) => {
            // A reply that fits is one write, where otherwise we and the host would take turns.
            #[cfg(target_os = "linux")]
            let _ = nix::fcntl::fcntl(&file, nix::fcntl::F_SETPIPE_SZ(1 << 20));
            Box::new(pipe::Sender::from_file(file)?)
        }
        Stream::Socket(socket) => Box::new(socket),
        Stream::Other => Box::new(tokio::io::stdout()),
    })
}

/// Sees the host leave while requests stand unread between us and the EOF.
pub async fn stdin_closed() {
    while poll(&mut [PollFd::new(io::stdin().as_fd(), HALF_CLOSED)], PollTimeout::ZERO) != Ok(1) {
        tokio::time::sleep(HANG_UP_POLL).await;
    }
}

enum Stream {
    Pipe(File),
    /// What Node hosts provide.
    Socket(UnixStream),
    Other,
}

fn classify(fd: BorrowedFd) -> io::Result<Stream> {
    let file = File::from(fd.try_clone_to_owned()?);
    let kind = file.metadata()?.file_type();
    if kind.is_socket() {
        let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
        socket.set_nonblocking(true)?;
        return UnixStream::from_std(socket).map(Stream::Socket);
    }
    Ok(if kind.is_fifo() { Stream::Pipe(file) } else { Stream::Other })
}
