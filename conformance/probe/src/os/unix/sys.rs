//! All of the probe's `unsafe`.

use std::ffi::{c_int, c_ulong};
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::SeqCst};

use super::numbers::*;

/// Large enough for any of the system's structs that we pass.
type Opaque = [usize; 64];

#[repr(C)]
struct PollFd(c_int, i16, i16);

// SAFETY: these are the C library's signatures. Those marked safe take no pointers, or references
// that are large enough, and close no descriptor.
unsafe extern "C" {
    pub(super) safe fn kill(pid: c_int, signal: c_int) -> c_int;
    pub(super) safe fn raise(signal: c_int) -> c_int;
    pub(super) safe fn setsid() -> c_int;
    pub(super) safe fn getsid(pid: c_int) -> c_int;
    pub(super) safe fn setpgid(pid: c_int, group: c_int) -> c_int;
    pub(super) safe fn getpgrp() -> c_int;
    pub(super) safe fn setrlimit(resource: c_int, limits: &[c_ulong; 2]) -> c_int;
    pub(super) safe fn waitpid(pid: c_int, status: &mut c_int, options: c_int) -> c_int;
    safe fn waitid(kind: c_int, id: c_int, info: &mut Opaque, options: c_int) -> c_int;
    safe fn sigaction(signal: c_int, new: Option<&Opaque>, old: &mut Opaque) -> c_int;
    safe fn sigprocmask(how: c_int, new: Option<&Opaque>, old: Option<&mut Opaque>) -> c_int;
    safe fn sigismember(set: &Opaque, signal: c_int) -> c_int;
    safe fn _exit(code: c_int) -> !;
    fn signal(signal: c_int, handler: usize) -> usize;
    fn dup2(from: c_int, to: c_int) -> c_int;
    fn write(fd: c_int, bytes: *const u8, length: usize) -> isize;
    fn poll(fds: *mut PollFd, count: c_ulong, milliseconds: c_int) -> c_int;
    fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    #[cfg(target_os = "linux")]
    fn prctl(option: c_int, ...) -> c_int;
}

const SIG_DFL: usize = 0;
const SIG_IGN: usize = 1;

static IGNORED_AT_START: AtomicU32 = AtomicU32::new(0);
static STDIN_WAS_UNREADABLE: AtomicBool = AtomicBool::new(false);
static CAUGHT: AtomicU32 = AtomicU32::new(0);
static TOLD_OF_SIGNALS: AtomicI32 = AtomicI32::new(-1);

// Before `main`, Rust ignores SIGPIPE and reopens a closed stdin, so the probe has to look earlier.
#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = look_before_main;

extern "C" fn look_before_main() {
    const ACCESS: c_int = 3;
    let flags = control(0, F_GETFL, 0);
    STDIN_WAS_UNREADABLE.store(flags == -1 || flags & ACCESS == O_WRONLY, SeqCst);
    for signal in 1..32 {
        // The handler is the struct's first field.
        let mut action = [0; 64];
        let is_ignored = sigaction(signal, None, &mut action) == 0 && action[0] == SIG_IGN;
        IGNORED_AT_START.fetch_or(u32::from(is_ignored) << signal, SeqCst);
    }
}

pub fn was_ignored_at_start(signal: i32) -> bool {
    IGNORED_AT_START.load(SeqCst) & (1 << signal) != 0
}

pub(super) fn stdin_was_unreadable() -> bool {
    STDIN_WAS_UNREADABLE.load(SeqCst)
}

pub(super) fn is_blocked(signal: i32) -> bool {
    let mut blocked = [0; 64];
    sigprocmask(SIG_SETMASK, None, Some(&mut blocked)) == 0 && sigismember(&blocked, signal) == 1
}

pub(super) fn unblock_all() {
    sigprocmask(SIG_SETMASK, Some(&[0; 64]), None);
}

/// From now on `signal` is only noted, for `has_caught`.
pub fn catch(signal: i32) {
    extern "C" fn note(signal: c_int) {
        CAUGHT.fetch_or(1 << signal, SeqCst);
        if let fd @ 0.. = TOLD_OF_SIGNALS.load(SeqCst) {
            // SAFETY: `write` is async-signal-safe, and the descriptor is never closed.
            unsafe { write(fd, &0, 1) };
        }
    }
    handle(signal, note as extern "C" fn(c_int) as usize);
}

pub fn has_caught(signal: i32) -> bool {
    CAUGHT.load(SeqCst) & (1 << signal) != 0
}

/// Each signal that is caught then writes a byte to `writer`, which must not block.
pub(super) fn tell_of_signals(writer: OwnedFd) {
    TOLD_OF_SIGNALS.store(std::os::fd::IntoRawFd::into_raw_fd(writer), SeqCst);
}

pub fn ignore(signal: i32) {
    handle(signal, SIG_IGN);
}

pub fn restore_default(signal: i32) {
    handle(signal, SIG_DFL);
}

pub fn exit_cleanly_on(signal: i32) {
    extern "C" fn leave(_signal: c_int) {
        _exit(0)
    }
    handle(signal, leave as extern "C" fn(c_int) as usize);
}

fn handle(number: i32, handler: usize) {
    // SAFETY: the handlers installed here are async-signal-safe.
    unsafe { signal(number, handler) };
}

pub(super) fn succeeded(returned: c_int) -> io::Result<()> {
    if returned == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// For the commands of `fcntl` that take a number, or nothing.
pub(super) fn control(fd: RawFd, command: c_int, value: c_int) -> c_int {
    // SAFETY: our callers' commands take no pointer, and close nothing.
    unsafe { fcntl(fd, command, value) }
}

/// Locks the whole file, where that is known to work.
pub(super) fn lock_for_reading(fd: RawFd) {
    const F_SETLK: c_int = 6;
    // On Linux a `flock` of zeros asks for just that.
    let request: Opaque = [0; 64];
    if cfg!(target_os = "linux") {
        // SAFETY: the command reads one `flock`, which is smaller than `request`.
        unsafe { fcntl(fd, F_SETLK, &raw const request) };
    }
}

/// One of the three standard streams, with no buffer in between.
pub(super) fn standard(fd: RawFd) -> ManuallyDrop<File> {
    // SAFETY: Rust keeps these open, and this never closes it.
    ManuallyDrop::new(unsafe { File::from_raw_fd(fd.clamp(0, 2)) })
}

pub(super) fn replace_stdio(with: RawFd) -> io::Result<()> {
    // SAFETY: nothing owns the standard descriptors, and they stay open.
    (0..3).try_for_each(|fd| succeeded(unsafe { dup2(with, fd) }))
}

/// Which of `fds` are ready for `event`. A negative wait has no end; a signal ends any.
pub(super) fn await_ready<const N: usize>(fds: [RawFd; N], event: i32, wait_ms: i32) -> [bool; N] {
    let mut fds = fds.map(|fd| PollFd(fd, event as i16, 0));
    // SAFETY: the array has `N` entries.
    unsafe { poll(fds.as_mut_ptr(), N as c_ulong, wait_ms) };
    fds.map(|fd| fd.2 != 0)
}

/// Whether the reader of this pipe or socket has yet to take what was written to it.
pub(super) fn has_unread_output(fd: RawFd) -> bool {
    [TIOCOUTQ, FIONREAD].into_iter().find_map(|request| {
        let mut bytes: c_int = 0;
        // SAFETY: both requests write one int.
        (unsafe { ioctl(fd, request as c_ulong, &raw mut bytes) } == 0).then_some(bytes > 0)
    }) == Some(true)
}

/// A child that has ended, and its wait status. It stays a zombie. With no child, it is an error.
pub(super) fn peek_exit(kind: c_int, id: i32) -> io::Result<Option<(i32, i32)>> {
    const CODE: usize = 2;
    const PID: usize =
        if cfg!(all(target_os = "linux", target_pointer_width = "64")) { 4 } else { 3 };
    let mut info: Opaque = [0; 64];
    succeeded(waitid(kind, id, &mut info, WEXITED | WNOWAIT | WNOHANG))?;
    // SAFETY: `siginfo_t` starts with ints, and any bits are one.
    let info: [c_int; 8] = unsafe { std::mem::transmute_copy(&info) };
    let shift = if info[CODE] == CLD_EXITED { 8 } else { 0 };
    Ok((info[PID] != 0).then_some((info[PID], info[PID + 2] << shift)))
}

pub(super) fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    // SAFETY: PR_SET_CHILD_SUBREAPER takes a number.
    unsafe {
        prctl(36, 1 as c_ulong);
    }
}

/// Makes `command` start a session of its own, with default signals.
pub(super) fn isolate(command: &mut Command) {
    let prepare = || {
        (1..32).for_each(restore_default);
        unblock_all();
        succeeded(setsid())
    };
    // SAFETY: `prepare` makes only async-signal-safe calls and does not allocate.
    unsafe { command.pre_exec(prepare) };
}

/// For when the reaper itself is killed outright.
pub(super) fn die_with_parent(_command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: `prctl` is async-signal-safe, and PR_SET_PDEATHSIG takes a number.
    unsafe {
        _command.pre_exec(|| succeeded(prctl(1, SIGKILL as c_ulong)));
    }
}

/// After `isolate`. The caller holds `terminal` open across the spawn.
pub(super) fn control_terminal(command: &mut Command, terminal: RawFd) {
    // SAFETY: `ioctl` is async-signal-safe, and this request takes no pointer.
    unsafe { command.pre_exec(move || succeeded(ioctl(terminal, TIOCSCTTY as c_ulong, 0))) };
}

/// Gives `command` our `fd` as its `number`. The caller holds `fd` open across the spawn.
pub(super) fn pass_descriptor(command: &mut Command, fd: RawFd, number: RawFd) {
    // SAFETY: both calls are async-signal-safe and take no pointers.
    unsafe {
        command.pre_exec(move || {
            succeeded(dup2(fd, number))?;
            succeeded(control(number, F_SETFD, 0))
        });
    }
}

/// Takes a descriptor that we inherited, and keeps it from our own children. Call it once.
pub(super) fn take_descriptor(number: RawFd) -> io::Result<OwnedFd> {
    succeeded(control(number, F_SETFD, FD_CLOEXEC))?;
    // SAFETY: that call shows that the descriptor is open, and nothing else in us knows of it.
    Ok(unsafe { OwnedFd::from_raw_fd(number) })
}
