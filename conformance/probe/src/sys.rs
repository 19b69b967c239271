//! All of the probe's `unsafe`. What is public serves the harness too.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use nix::sys::signal::{SigHandler, Signal};
use nix::unistd::{ForkResult, Pid};

static IGNORED_AT_START: AtomicU32 = AtomicU32::new(0);
static STDIN_WAS_UNREADABLE: AtomicBool = AtomicBool::new(false);
static HAS_CAUGHT: AtomicBool = AtomicBool::new(false);

// Before `main`, Rust ignores SIGPIPE and reopens a closed stdin, so the probe has to look earlier.
#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = look_before_main;

extern "C" fn look_before_main() {
    // SAFETY: this reads the flags, and fails if the descriptor is closed.
    let flags = unsafe { libc::fcntl(0, libc::F_GETFL) };
    STDIN_WAS_UNREADABLE.store(flags == -1 || flags & libc::O_ACCMODE == libc::O_WRONLY, SeqCst);
    for signal in 1..32 {
        // SAFETY: with a null action, `sigaction` only fills in the zeroed struct.
        let ignored = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        };
        IGNORED_AT_START.fetch_or(u32::from(ignored) << signal, SeqCst);
    }
}

pub fn was_ignored_at_start(signal: Signal) -> bool {
    IGNORED_AT_START.load(SeqCst) & (1 << signal as c_int) != 0
}

pub(crate) fn stdin_was_unreadable() -> bool {
    STDIN_WAS_UNREADABLE.load(SeqCst)
}

pub(crate) fn catch(signal: Signal) {
    extern "C" fn note(_signal: c_int) {
        HAS_CAUGHT.store(true, SeqCst);
    }
    handle(signal, SigHandler::Handler(note));
}

pub(crate) fn has_caught() -> bool {
    HAS_CAUGHT.load(SeqCst)
}

pub fn ignore(signal: Signal) {
    handle(signal, SigHandler::SigIgn);
}

pub fn restore_default(signal: Signal) {
    handle(signal, SigHandler::SigDfl);
}

pub(crate) fn exit_cleanly_on(signal: Signal) {
    extern "C" fn leave(_signal: c_int) {
        // SAFETY: `_exit` is async-signal-safe.
        unsafe { libc::_exit(0) }
    }
    handle(signal, SigHandler::Handler(leave));
}

fn handle(signal: Signal, handler: SigHandler) {
    // SAFETY: the handlers installed here are async-signal-safe.
    let _ = unsafe { nix::sys::signal::signal(signal, handler) };
}

/// Returns the child's id in the parent, and `None` in the child.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the probe's one other thread is past its start-up, and takes no lock that the
    // child uses, other than the allocator's, which libc resets across a fork.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(Some(child)),
        ForkResult::Child => Ok(None),
    }
}

/// Closes a descriptor whose owner is a thread that did not survive a fork.
pub(crate) fn close_after_fork(fd: BorrowedFd) {
    // SAFETY: the caller leaks the owner, so the descriptor is never used or closed again.
    unsafe { libc::close(fd.as_raw_fd()) };
}

/// The watchdog of a stopped probe: the kernel continues it when the harness hangs up.
pub(crate) fn continue_on_input(socket: BorrowedFd) {
    const F_SETSIG: c_int = 10;
    if cfg!(target_os = "linux") {
        // SAFETY: these set flags of an open descriptor and take no pointers.
        unsafe {
            libc::fcntl(socket.as_raw_fd(), libc::F_SETOWN, libc::getpid());
            libc::fcntl(socket.as_raw_fd(), F_SETSIG, libc::SIGCONT);
            libc::fcntl(socket.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC);
        }
    }
}

/// Whether the reader of this pipe or socket has yet to take what was written to it.
pub(crate) fn has_unread_output(fd: RawFd) -> bool {
    [libc::TIOCOUTQ, libc::FIONREAD].into_iter().find_map(|request| {
        let mut bytes: c_int = 0;
        // SAFETY: both requests write one int.
        (unsafe { libc::ioctl(fd, request, &mut bytes) } == 0).then_some(bytes > 0)
    }) == Some(true)
}

/// The descriptors above 2 that are open.
pub fn extra_descriptors() -> Vec<RawFd> {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let listed: Vec<RawFd> =
        entries.filter_map(|fd| fd.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: this reads a flag; it fails for the listing's own descriptor, closed by now.
    let is_open = |fd: &RawFd| unsafe { libc::fcntl(*fd, libc::F_GETFD) != -1 };
    listed.into_iter().filter(|fd| *fd > 2).filter(is_open).collect()
}
