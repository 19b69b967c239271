//! All of the harness's `unsafe`.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use nix::sys::signal::{SigHandler, SigSet, Signal};
use nix::unistd::{ForkResult, Pid};

static IGNORED_AT_START: AtomicU32 = AtomicU32::new(0);

// Rust ignores SIGPIPE before `main`, so the probe has to look earlier.
#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = note_ignored_signals;

extern "C" fn note_ignored_signals() {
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

pub fn ignore(signal: Signal) {
    handle(signal, SigHandler::SigIgn);
}

pub fn restore_default(signal: Signal) {
    handle(signal, SigHandler::SigDfl);
}

pub fn exit_cleanly_on(signal: Signal) {
    extern "C" fn leave(_signal: c_int) {
        // SAFETY: `_exit` is async-signal-safe.
        unsafe { libc::_exit(0) }
    }
    handle(signal, SigHandler::Handler(leave));
}

/// Makes `signal` end a wait in `poll`.
pub fn wake_on(signal: Signal) {
    extern "C" fn nothing(_signal: c_int) {}
    handle(signal, SigHandler::Handler(nothing));
}

/// Turns the signals that would end the harness into a flag, so that it can clean up.
pub fn catch_interrupts() {
    extern "C" fn note(signal: c_int) {
        crate::bell::INTERRUPTED_BY.store(signal, SeqCst);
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

/// Returns the child's id in the parent, and `None` in the child. For the probe alone.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the probe's one other thread is past its start-up, and takes no lock that the
    // child uses, other than the allocator's, which libc resets across a fork.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(Some(child)),
        ForkResult::Child => Ok(None),
    }
}

/// Closes a descriptor whose owner is a thread that did not survive a fork.
pub fn close_after_fork(fd: BorrowedFd) {
    // SAFETY: the caller leaks the owner, so the descriptor is never used or closed again.
    unsafe { libc::close(fd.as_raw_fd()) };
}

/// The watchdog of a stopped probe: the kernel continues it when the harness hangs up.
pub fn continue_on_input(socket: BorrowedFd) {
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
pub fn has_unread_output(fd: RawFd) -> bool {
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
    let _alone = crate::bell::lock(&BUFFER_IN_USE);
    // SAFETY: the lock keeps other threads from `ptsname`'s static buffer.
    unsafe { nix::pty::ptsname(master) }
}
