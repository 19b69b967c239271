//! All of the server's `unsafe`: system calls that neither std nor nix offers safely.

use std::ffi::{CStr, CString, c_char, c_int, c_short};
use std::io;
use std::mem::MaybeUninit;
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::AtomicI32;

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use nix::sys::signal::SigSet;
use nix::unistd::{ForkResult, Pid};

use super::Exit;

#[cfg(target_os = "linux")]
const SPAWN_SETSID: c_int = 0x80;
#[cfg(not(target_os = "linux"))]
const SPAWN_SETSID: c_int = 0x400;

unsafe extern "C" {
    // In glibc 2.29, musl 1.1.24 and macOS 10.15; the libc crate lacks it for macOS.
    fn posix_spawn_file_actions_addfchdir_np(
        actions: *mut libc::posix_spawn_file_actions_t,
        directory: c_int,
    ) -> c_int;
}

pub struct Launch<'a> {
    /// A path, absolute or relative to `directory`.
    pub program: &'a CStr,
    pub argv: &'a [CString],
    /// `NAME=value` entries.
    pub env: &'a [CString],
    pub directory: BorrowedFd<'a>,
    pub stdio: [BorrowedFd<'a>; 3],
}

/// Starts a session leader with default signals. Unlike `fork`, the cost of `posix_spawn` does
/// not grow with our memory.
pub fn spawn(launch: &Launch) -> io::Result<Pid> {
    let pointers = |strings: &[CString]| -> Vec<*mut c_char> {
        let pointers = strings.iter().map(|string| string.as_ptr().cast_mut());
        pointers.chain([std::ptr::null_mut()]).collect()
    };
    let check = |code: c_int| match code {
        0 => Ok(()),
        _ => Err(io::Error::from_raw_os_error(code)),
    };
    let (argv, env) = (pointers(launch.argv), pointers(launch.env));
    let flags = SPAWN_SETSID | libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF;
    let (mut actions, mut attributes) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
    let (actions, attributes) = (actions.as_mut_ptr(), attributes.as_mut_ptr());
    let mut pid = 0;
    // SAFETY: both objects are initialised before use and destroyed once. The pointer arrays end
    // in null, and their strings and the descriptors outlive the call.
    unsafe {
        check(libc::posix_spawn_file_actions_init(actions))?;
        let spawned = check(libc::posix_spawnattr_init(attributes)).and_then(|()| {
            let spawned = (|| {
                check(libc::posix_spawnattr_setflags(attributes, flags as c_short))?;
                check(libc::posix_spawnattr_setsigmask(attributes, SigSet::empty().as_ref()))?;
                check(libc::posix_spawnattr_setsigdefault(attributes, SigSet::all().as_ref()))?;
                let directory = launch.directory.as_raw_fd();
                check(posix_spawn_file_actions_addfchdir_np(actions, directory))?;
                for (target, fd) in (0..).zip(&launch.stdio) {
                    check(libc::posix_spawn_file_actions_adddup2(actions, fd.as_raw_fd(), target))?;
                }
                let (program, argv, env) = (launch.program.as_ptr(), argv.as_ptr(), env.as_ptr());
                check(libc::posix_spawn(&mut pid, program, actions, attributes, argv, env))
            })();
            libc::posix_spawnattr_destroy(attributes);
            spawned
        });
        libc::posix_spawn_file_actions_destroy(actions);
        spawned.map(|()| Pid::from_raw(pid))
    }
}

/// A child's status, without reaping it. nix's `waitid` fails on real-time signals.
pub fn peek_exit(pid: Pid) -> Option<Exit> {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: all zeroes is a valid `siginfo_t`, and `waitid` fills the fields that are read.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_PID, pid.as_raw() as libc::id_t, &mut info, options);
        match info.si_code {
            _ if info.si_pid() == 0 => None,
            libc::CLD_EXITED => Some(Exit::Code(info.si_status())),
            libc::CLD_KILLED | libc::CLD_DUMPED => Some(Exit::Signal(info.si_status())),
            _ => None,
        }
    }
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
        let fd = nix::errno::Errno::result(libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0))?;
        Ok(AsyncFd::register_with_interest(OwnedFd::from_raw_fd(fd as c_int), Interest::READABLE)?)
    }
}

/// Returns the child's id in the parent, and `None` in the child.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: `crate::main` calls this before any other thread exists, so no lock can be held.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(Some(child)),
        ForkResult::Child => Ok(None),
    }
}

/// Zeroed memory that stays shared across a fork.
pub fn shared_table(slots: usize) -> io::Result<&'static [AtomicI32]> {
    let bytes = NonZeroUsize::new(slots * size_of::<AtomicI32>()).unwrap_or(NonZeroUsize::MIN);
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: the mapping is new, aligned, zeroed, large enough and never unmapped.
    unsafe {
        let table = mmap_anonymous(None, bytes, access, MapFlags::MAP_SHARED)?;
        Ok(std::slice::from_raw_parts(table.as_ptr().cast(), slots))
    }
}

/// A host may leave SIGCHLD ignored, which makes the kernel throw exit statuses away.
pub fn keep_exit_statuses() {
    // SAFETY: the default action runs none of our code.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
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
