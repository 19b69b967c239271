//! All of the sandbox's `unsafe`.

use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::libc;
use nix::unistd::{ForkResult, Pid};

/// Call it once for each descriptor that was left open for us.
pub fn inherited(fd: RawFd) -> nix::Result<OwnedFd> {
    // SAFETY: the first call shows that it is open, and nothing else in this process knows of it.
    unsafe { Errno::result(libc::fcntl(fd, libc::F_GETFD)).map(|_| OwnedFd::from_raw_fd(fd)) }
}

/// Returns the child's id in the parent, and `None` in the child.
pub fn fork() -> nix::Result<Option<Pid>> {
    // SAFETY: no second thread has been started.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// Where a host has left SIGCHLD ignored, no exit could be waited for.
pub fn stop_ignoring_children() {
    // SAFETY: the default action runs none of our code.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Collects one child that has ended, with its status as a shell gives it. It fails if there is no
/// child at all. nix's own fails on real-time signals.
pub fn reap() -> nix::Result<Option<(Pid, u8)>> {
    let mut status = 0;
    // SAFETY: it writes one int.
    let pid = Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) })?;
    let code = if libc::WIFEXITED(status) {
        libc::WEXITSTATUS(status)
    } else {
        128 + libc::WTERMSIG(status)
    };
    Ok((pid != 0).then_some((Pid::from_raw(pid), code as u8)))
}
