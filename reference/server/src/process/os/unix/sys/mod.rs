//! All of the server's `unsafe`: system calls that neither std nor nix offers safely.

#[cfg(target_os = "linux")]
mod clone;
#[cfg(not(target_os = "linux"))]
mod posix_spawn;

use std::ffi::{CStr, CString, c_char, c_int};
use std::io;
use std::num::NonZeroUsize;
use std::os::fd::BorrowedFd;

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use nix::sys::signal::SigSet;
use nix::unistd::{ForkResult, Pid};

#[cfg(target_os = "linux")]
pub use self::clone::spawn;
#[cfg(not(target_os = "linux"))]
pub use self::posix_spawn::spawn;
use super::slot::Slot;
use crate::process::Exit;

const HIGHEST_SIGNAL: c_int = 64;

pub struct Exec<'a> {
    /// A path, absolute or relative to `directory`.
    pub program: &'a CStr,
    pub argv: &'a [CString],
    /// `NAME=value` entries.
    pub env: &'a [CString],
    pub directory: BorrowedFd<'a>,
    pub stdio: [BorrowedFd<'a>; 3],
}

fn pointers(strings: &[CString]) -> Vec<*mut c_char> {
    let pointers = strings.iter().map(|string| string.as_ptr().cast_mut());
    pointers.chain([std::ptr::null_mut()]).collect()
}

/// What `waitid` has to tell of some children, without waiting and without reaping any.
/// nix's own fails on real-time signals.
fn peek(which: libc::idtype_t, id: Pid, event: c_int) -> nix::Result<Option<(Pid, Exit)>> {
    let options = event | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: all zeroes is a valid `siginfo_t`, and `waitid` fills the fields that are read.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        Errno::result(libc::waitid(which, id.as_raw() as libc::id_t, &mut info, options))?;
        let pid = Pid::from_raw(info.si_pid());
        Ok(match info.si_code {
            _ if info.si_pid() == 0 => None,
            libc::CLD_EXITED => Some((pid, Exit::Code(info.si_status().into()))),
            libc::CLD_KILLED | libc::CLD_DUMPED => Some((pid, Exit::Signal(info.si_status()))),
            _ => None,
        })
    }
}

pub fn peek_exit(child: Pid) -> Option<Exit> {
    peek(libc::P_PID, child, libc::WEXITED).ok()?.map(|(_, exit)| exit)
}

/// The eldest of our children that have ended.
pub fn first_zombie() -> Option<Pid> {
    peek(libc::P_ALL, Pid::from_raw(0), libc::WEXITED).ok()?.map(|(pid, _)| pid)
}

/// Needs no `/proc`: a wait for a stop fails unless some child is still alive to be stopped.
pub fn has_live_child_in(group: Pid) -> bool {
    peek(libc::P_PGID, group, libc::WSTOPPED).is_ok()
}

/// Collects a child if it has ended, and says whether it is now gone.
pub fn reap(pid: Pid) -> bool {
    // SAFETY: a null status pointer is allowed.
    unsafe { libc::waitpid(pid.as_raw(), std::ptr::null_mut(), libc::WNOHANG) != 0 }
}

/// A descriptor that becomes readable when `pid` exits.
#[cfg(target_os = "linux")]
pub fn pidfd_open(pid: Pid) -> io::Result<tokio::io::unix::AsyncFd<std::os::fd::OwnedFd>> {
    use std::os::fd::{FromRawFd, OwnedFd};

    use tokio::io::{Interest, unix::AsyncFd};
    // SAFETY: the call takes no pointers, and returns a new descriptor. The `AsyncFd` owns it, so
    // it stays open while registered.
    unsafe {
        let fd = Errno::result(libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0))?;
        Ok(AsyncFd::register_with_interest(OwnedFd::from_raw_fd(fd as c_int), Interest::READABLE)?)
    }
}

/// Returns the child's id in the parent, and `None` in the child.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the guardian takes no lock but the allocator's, which libc resets across a fork.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(Some(child)),
        ForkResult::Child => Ok(None),
    }
}

/// For the guardian, which never returns to the owners of these descriptors.
pub fn close_all_but_stdin() {
    #[cfg(target_os = "linux")]
    // SAFETY: it takes no pointers, and nothing uses or closes the descriptors again.
    if unsafe { libc::syscall(libc::SYS_close_range, 1, c_int::MAX, 0) } == 0 {
        return;
    }
    for fd in 1..super::DESCRIPTORS_WANTED as c_int {
        // SAFETY: as above.
        unsafe { libc::close(fd) };
    }
}

/// Passes by std's stdin, whose lock another thread may have held at the fork.
pub fn read_a_byte_of_stdin() -> nix::Result<isize> {
    // SAFETY: the buffer holds the one byte that is asked for.
    Errno::result(unsafe { libc::read(0, [0u8].as_mut_ptr().cast(), 1) })
}

#[cfg(target_os = "linux")]
pub fn bytes_in_pipe(pipe: &impl std::os::fd::AsRawFd) -> nix::Result<usize> {
    let mut bytes: c_int = 0;
    // SAFETY: FIONREAD writes one int.
    Errno::result(unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut bytes) })?;
    Ok(bytes as usize)
}

pub fn exit_at_once() -> ! {
    // SAFETY: it runs none of our code.
    unsafe { libc::_exit(0) }
}

/// Zeroed memory that stays shared across a fork.
pub fn shared_table(slots: usize) -> io::Result<&'static [Slot]> {
    let bytes = NonZeroUsize::new(slots * size_of::<Slot>()).unwrap_or(NonZeroUsize::MIN);
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: the mapping is new, aligned, large enough and never unmapped. A `Slot` holds only
    // atomics, which may be zero.
    unsafe {
        let table = mmap_anonymous(None, bytes, access, MapFlags::MAP_SHARED)?;
        Ok(std::slice::from_raw_parts(table.as_ptr().cast(), slots))
    }
}

/// Gives every ignored signal its default action, which commands inherit, and returns them.
pub fn stop_ignoring_signals() -> SigSet {
    let mut ignored = *SigSet::empty().as_ref();
    for signal in 1..=HIGHEST_SIGNAL {
        // SAFETY: with no new action `sigaction` only fills in the zeroed struct, and the default
        // action runs none of our code.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            if action.sa_sigaction == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_DFL);
                libc::sigaddset(&mut ignored, signal);
            }
        }
    }
    // SAFETY: the set began as an empty one.
    unsafe { SigSet::from_sigset_t_unchecked(ignored) }
}

/// Keeps descriptors that the host leaked to us from reaching commands.
pub fn keep_inherited_descriptors_private() {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let descriptors = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<c_int>().ok());
    for fd in descriptors.filter(|fd| *fd > 2) {
        // SAFETY: this sets a flag and no more; on a closed descriptor it fails.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}
