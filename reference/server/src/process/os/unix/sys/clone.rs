//! Starts a command as `posix_spawn` does on Linux, with one flag more.
//!
//! `posix_spawn` returns the id only after the exec. A server that is killed meanwhile would leave
//! a command of which its guardian never heard.

use std::convert::Infallible;
use std::ffi::{c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::{Pid, fchdir, setsid};

use super::{Exec, pointers};
use crate::process::os::unix::SHUTDOWN_SIGNALS;

/// In units of the stack's alignment: 32 KiB.
const STACK: usize = 2048;

struct Child<'a> {
    launch: &'a Exec<'a>,
    argv: Vec<*mut c_char>,
    env: Vec<*mut c_char>,
    /// Why the exec did not happen.
    errno: AtomicI32,
}

/// Starts a session leader with default signals. The kernel writes its id to `record` before it
/// runs. It borrows our memory until its exec, so unlike `fork` the cost does not grow with that.
pub fn spawn(launch: &Exec, record: &AtomicI32) -> io::Result<Pid> {
    let child =
        Child { launch, argv: pointers(launch.argv), env: pointers(launch.env), errno: 0.into() };
    let mut stack = [const { MaybeUninit::<u128>::uninit() }; STACK];
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_PARENT_SETTID | libc::SIGCHLD;
    // None of our handlers may run in the child.
    let usual_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // SAFETY: this thread is suspended until the child has exec'd or exited, so `stack` and
    // `child` outlive its use of them.
    let cloned = Errno::result(unsafe {
        let top = stack.as_mut_ptr_range().end.cast();
        libc::clone(run_child, top, flags, (&raw const child).cast_mut().cast(), record.as_ptr())
    });
    let _ = usual_mask.thread_set_mask();
    let pid = Pid::from_raw(cloned?);
    match child.errno.load(SeqCst) {
        0 => Ok(pid),
        errno => {
            record.store(0, SeqCst);
            let _ = nix::sys::wait::waitpid(pid, None);
            Err(io::Error::from_raw_os_error(errno))
        }
    }
}

extern "C" fn run_child(child: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes a `Child`, and keeps it alive.
    let child = unsafe { &*child.cast::<Child>() };
    let Err(errno) = exec(child);
    child.errno.store(errno as i32, SeqCst);
    127
}

/// Makes system calls and nothing else: an allocation or a panic would happen in our memory.
fn exec(Child { launch, argv, env, .. }: &Child) -> nix::Result<Infallible> {
    setsid()?;
    fchdir(launch.directory)?;
    // SAFETY: the descriptors are open, the default action runs none of our code, and the pointer
    // arrays end in null.
    unsafe {
        for (target, fd) in (0..).zip(&launch.stdio) {
            Errno::result(libc::dup2(fd.as_raw_fd(), target))?;
        }
        for signal in SHUTDOWN_SIGNALS {
            libc::signal(signal as c_int, libc::SIG_DFL);
        }
        SigSet::empty().thread_set_mask()?;
        libc::execve(launch.program.as_ptr(), argv.as_ptr().cast(), env.as_ptr().cast());
    }
    Err(Errno::last())
}
