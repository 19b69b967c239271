//! Starts a command where there is no `clone`. Its id is on record only once it runs.

use std::ffi::{c_int, c_short};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicI32;

use nix::sys::signal::SigSet;
use nix::unistd::Pid;

use super::{Exec, pointers};

const SPAWN_SETSID: c_int = 0x400;

unsafe extern "C" {
    // In macOS 10.15; the libc crate lacks it.
    fn posix_spawn_file_actions_addfchdir_np(
        actions: *mut libc::posix_spawn_file_actions_t,
        directory: c_int,
    ) -> c_int;
}

/// Starts a session leader with default signals, and writes its id to `record`.
pub fn spawn(launch: &Exec, record: &AtomicI32) -> io::Result<Pid> {
    let check = |code: c_int| match code {
        0 => Ok(()),
        _ => Err(io::Error::from_raw_os_error(code)),
    };
    let argv = pointers(launch.argv);
    let env = pointers(launch.env);
    let flags = SPAWN_SETSID | libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF;
    let mut actions = MaybeUninit::zeroed();
    let mut attributes = MaybeUninit::zeroed();
    let actions = actions.as_mut_ptr();
    let attributes = attributes.as_mut_ptr();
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
                let program = launch.program.as_ptr();
                let argv = argv.as_ptr();
                let env = env.as_ptr();
                check(libc::posix_spawn(record.as_ptr(), program, actions, attributes, argv, env))
            })();
            libc::posix_spawnattr_destroy(attributes);
            spawned
        });
        libc::posix_spawn_file_actions_destroy(actions);
        spawned.map(|()| Pid::from_raw(*record.as_ptr()))
    }
}
