//! The first process in the sandbox. When it exits, the kernel kills all others there.

use std::ffi::CStr;
use std::fs;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::ensure;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout, getpid};

use super::{Handover, STARTED, sys};
use crate::Inside;

const PAUSE: Duration = Duration::from_millis(5);

/// Forks, and returns only in the child, which is to be the server. `guardian` is the name of the
/// process that may outlive that. Call it before any thread has been started.
pub fn enter(handover: &str, guardian: &CStr) -> anyhow::Result<Inside> {
    // Anywhere else, a signal to everyone would reach the user's own processes.
    ensure!(getpid().as_raw() == 1, "this is not the first process of a sandbox");
    let Handover { stdio, control, guardian_time, grace, inside } = serde_json::from_str(handover)?;
    let [stdin, stdout, stderr] = stdio.map(sys::inherited);
    let mut control = UnixStream::from(sys::inherited(control)?);
    // Commands must get at neither the server's variables nor its stdio.
    prctl::set_dumpable(false)?;
    let exits = SigSet::from(Signal::SIGCHLD);
    exits.thread_block()?;
    let exits = SignalFd::with_flags(&exits, SfdFlags::SFD_NONBLOCK)?;
    let Some(server) = sys::fork()? else {
        dup2_stdin(stdin?)?;
        dup2_stdout(stdout?)?;
        dup2_stderr(stderr?)?;
        return Ok(inside);
    };
    drop((stdin, stdout, stderr));
    let _ = prctl::set_name(c"shellproof-init");
    let _ = control.write_all(&[STARTED]);
    let code = attend(server, &mut control, &exits);
    let _ = control.write_all(&[code]);

    reap_while(guardian_time, || is_running(guardian));
    for signal in [Signal::SIGTERM, Signal::SIGCONT] {
        let _ = kill(Pid::from_raw(-1), signal);
    }
    reap_while(grace, || true);
    std::process::exit(0)
}

/// Passes signals on to the server until it exits, and returns its status.
fn attend(server: Pid, control: &mut UnixStream, exits: &SignalFd) -> u8 {
    let mut is_connected = true;
    loop {
        let _ = exits.read_signal();
        while let Ok(Some((child, code))) = sys::reap() {
            if child == server {
                return code;
            }
        }
        let mut events =
            [exits.as_fd(), control.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        let _ = poll(&mut events[..1 + usize::from(is_connected)], PollTimeout::NONE);
        if events[1].any() == Some(true) {
            let mut number = [0];
            is_connected = control.read_exact(&mut number).is_ok();
            // The process outside was killed, and the host takes that for the server's death.
            let signal = Signal::try_from(i32::from(number[0])).unwrap_or(Signal::SIGKILL);
            let _ = kill(server, signal);
        }
    }
}

/// Returns early once no other process is left.
fn reap_while(limit: Duration, goes_on: impl Fn() -> bool) {
    let began = Instant::now();
    while began.elapsed() < limit {
        match sys::reap() {
            Ok(Some(_)) => {}
            Ok(None) if goes_on() => std::thread::sleep(PAUSE),
            Ok(None) | Err(_) => return,
        }
    }
}

fn is_running(name: &CStr) -> bool {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut names = processes.filter_map(|process| fs::read(process.path().join("comm")).ok());
    names.any(|found| found.trim_ascii_end() == name.to_bytes())
}
