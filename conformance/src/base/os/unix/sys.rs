//! All of the harness's `unsafe`.

use nix::sys::signal::{SigHandler, Signal};
use shellproof_probe::os::was_ignored_at_start;

/// Turns the signals that would end the harness into a flag, so that it can clean up.
pub fn catch_interrupts() {
    extern "C" fn note(signal: std::ffi::c_int) {
        crate::base::interrupt::note(signal);
    }
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT] {
        // Under nohup a hangup is meant to be ignored.
        if signal != Signal::SIGHUP || !was_ignored_at_start(signal as i32) {
            // SAFETY: the handler is async-signal-safe.
            let _ = unsafe { nix::sys::signal::signal(signal, SigHandler::Handler(note)) };
        }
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

pub fn terminal_name(master: &nix::pty::PtyMaster) -> nix::Result<String> {
    static BUFFER_IN_USE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = crate::base::sync::lock(&BUFFER_IN_USE);
    // SAFETY: the lock keeps other threads from `ptsname`'s static buffer.
    unsafe { nix::pty::ptsname(master) }
}
