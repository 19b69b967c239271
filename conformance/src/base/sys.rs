//! All of the harness's `unsafe`.

use std::ffi::c_int;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{SigHandler, SigSet, Signal};
use nix::unistd::Pid;
use shellproof_probe::sys::{extra_descriptors, was_ignored_at_start};
pub use shellproof_probe::sys::{ignore, restore_default};

/// Makes `signal` end a wait in `poll`.
pub fn wake_on(signal: Signal) {
    extern "C" fn nothing(_signal: c_int) {}
    handle(signal, SigHandler::Handler(nothing));
}

/// Turns the signals that would end the harness into a flag, so that it can clean up.
pub fn catch_interrupts() {
    extern "C" fn note(signal: c_int) {
        super::interrupt::note(signal);
    }
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT] {
        // Under nohup a hangup is meant to be ignored.
        if signal != Signal::SIGHUP || !was_ignored_at_start(signal) {
            handle(signal, SigHandler::Handler(note));
        }
    }
}

fn handle(signal: Signal, handler: SigHandler) {
    // SAFETY: the handlers installed here are async-signal-safe.
    let _ = unsafe { nix::sys::signal::signal(signal, handler) };
}

/// Keeps what a CI runner leaked to us from reaching the server, and being blamed on it.
pub fn keep_inherited_descriptors_private() {
    for fd in extra_descriptors() {
        // SAFETY: this sets a flag and no more.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// Without this, glibc keeps each thread's largest reply in that thread's arena.
pub fn return_large_allocations() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this sets an allocator option and takes no pointers.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

/// Makes `command` start a session of its own, with default signals.
pub fn isolate(command: &mut Command) {
    let prepare = || {
        nix::unistd::setsid()?;
        Signal::iterator().for_each(restore_default);
        Ok(SigSet::empty().thread_set_mask()?)
    };
    // SAFETY: `prepare` makes only async-signal-safe calls and does not allocate.
    unsafe { command.pre_exec(prepare) };
}

/// For when the keeper itself is killed outright.
pub fn die_with_parent(_command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: `prctl` is async-signal-safe.
    unsafe {
        _command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?));
    }
}

/// After `isolate`. The caller holds `terminal` open across the spawn.
pub fn control_terminal(command: &mut Command, terminal: RawFd) {
    // SAFETY: `ioctl` is async-signal-safe, and this request takes no pointer.
    unsafe { command.pre_exec(move || succeeded(libc::ioctl(terminal, libc::TIOCSCTTY as _, 0))) };
}

/// Gives `command` our `fd` as its `number`. The caller holds `fd` open across the spawn.
pub fn pass_descriptor(command: &mut Command, fd: RawFd, number: RawFd) {
    // SAFETY: both calls are async-signal-safe and take no pointers.
    unsafe {
        command.pre_exec(move || {
            succeeded(libc::dup2(fd, number))?;
            succeeded(libc::fcntl(number, libc::F_SETFD, 0))
        });
    }
}

/// Takes what `pass_descriptor` gave, and keeps it from our own children. Call it once.
pub fn take_descriptor(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call shows that the descriptor is open, and nothing else in us knows of it.
    unsafe {
        succeeded(libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC))?;
        Ok(OwnedFd::from_raw_fd(number))
    }
}

fn succeeded(returned: c_int) -> io::Result<()> {
    if returned == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Neither waits nor reaps. nix's `waitid` fails on real-time signals.
fn peek(which: libc::idtype_t, id: i32) -> io::Result<libc::siginfo_t> {
    let options = libc::WEXITED | libc::WNOWAIT | libc::WNOHANG;
    // SAFETY: all zeroes is a valid `siginfo_t`, for `waitid` to fill.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        succeeded(libc::waitid(which, id as libc::id_t, &mut info, options)).map(|()| info)
    }
}

/// The wait status of a child that has ended. It stays a zombie.
pub fn peek_exit(child: Pid) -> Option<i32> {
    let info = peek(libc::P_PID, child.as_raw()).ok()?;
    // SAFETY: these are the fields that `waitid` fills.
    let (pid, status) = unsafe { (info.si_pid(), info.si_status()) };
    let shift = if info.si_code == libc::CLD_EXITED { 8 } else { 0 };
    (pid != 0).then_some(status << shift)
}

pub fn has_children() -> bool {
    peek(libc::P_ALL, 0).is_ok()
}

#[cfg(not(target_os = "linux"))]
pub fn terminal_name(master: &nix::pty::PtyMaster) -> nix::Result<String> {
    static BUFFER_IN_USE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = super::sync::lock(&BUFFER_IN_USE);
    // SAFETY: the lock keeps other threads from `ptsname`'s static buffer.
    unsafe { nix::pty::ptsname(master) }
}
