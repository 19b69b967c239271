//! The process that the host started. It starts the sandbox, and then stands in for the server.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::dup;
use shellproof_config::Config;

use super::view::View;
use super::{Handover, STARTED, bubblewrap, sys};
use crate::{Inside, Request};

/// What the guardian may need beyond a grace.
const SLACK: Duration = Duration::from_secs(2);
/// Most sandboxes are gone within this of their server's exit, and then leave no zombie.
const LAST_WAIT: Duration = Duration::from_millis(100);
const LOCK_POLL: Duration = Duration::from_millis(50);
/// A socket that was to be hidden may go before bubblewrap gets to it.
const TRIES: usize = 4;

/// Returns the exit code of the server inside. After an error, nothing has run.
pub fn run(request: Request) -> anyhow::Result<ExitCode> {
    let mut view = View::plan(&request, true)?;
    let program = bubblewrap::find(&view)?;
    let _lock = lock_services(&request)?;
    sys::stop_ignoring_children();
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    signals.thread_block()?;
    let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?;
    let mut complaint = String::new();
    for _ in 0..TRIES {
        let (mut sandbox, mut control) = start(Command::new(&program), &view, &request)?;
        if read_byte(&mut control) == Some(STARTED) {
            return relay(&signals, &mut control, &mut sandbox);
        }
        complaint = String::from_utf8_lossy(&sandbox.wait_with_output()?.stderr).trim().into();
        // Overlays need a recent bubblewrap and kernel, and a file system that suits them.
        let with_overlays = view.has_overlays() && !complaint.contains("overlay");
        let previous = std::mem::replace(&mut view, View::plan(&request, with_overlays)?);
        if view == previous {
            break;
        }
    }
    bail!("bubblewrap failed: {complaint}\n{}", bubblewrap::remedy(&complaint, &program))
}

fn start(
    mut bwrap: Command,
    view: &View,
    request: &Request,
) -> anyhow::Result<(Child, UnixStream)> {
    let (control, theirs) = UnixStream::pair()?;
    // Unlike std's, these copies stay open across an exec.
    let stdio = [dup(io::stdin())?, dup(io::stdout())?, dup(io::stderr())?];
    let theirs = dup(theirs)?;
    let handover = Handover {
        stdio: stdio.each_ref().map(AsRawFd::as_raw_fd),
        control: theirs.as_raw_fd(),
        guardian_time: guardian_time(request.config),
        grace: request.config.connect.stop_grace(),
        inside: Inside { limits: view.limits(), variables: view.variables.clone() },
    };
    bubblewrap::confine(&mut bwrap, view);
    bwrap.arg("--chdir").arg(request.working_dir).arg("--").arg(&view.program);
    bwrap.args(&request.arguments).arg(serde_json::to_string(&handover)?);
    bwrap.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
    let sandbox =
        bwrap.spawn().with_context(|| format!("cannot start {:?}", bwrap.get_program()))?;
    Ok((sandbox, control))
}

fn relay(
    signals: &SignalFd,
    control: &mut UnixStream,
    sandbox: &mut Child,
) -> anyhow::Result<ExitCode> {
    loop {
        let mut events =
            [signals.as_fd(), control.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        let _ = poll(&mut events, PollTimeout::NONE);
        let [is_signalled, has_ended] = events.map(|it| it.any() == Some(true));
        if has_ended {
            break;
        }
        if is_signalled && let Some(signal) = signals.read_signal()? {
            let _ = control.write_all(&[signal.ssi_signo as u8]);
        }
    }
    let code = read_byte(control);
    control.set_read_timeout(Some(LAST_WAIT))?;
    if control.read(&mut [0]).is_ok() {
        let _ = sandbox.wait();
    }
    Ok(code.unwrap_or(128 + Signal::SIGKILL as u8).into())
}

fn read_byte(control: &mut UnixStream) -> Option<u8> {
    let mut byte = [0];
    control.read_exact(&mut byte).ok().map(|()| byte[0])
}

/// Services stop stage by stage, and each may take its whole grace.
fn guardian_time(config: &Config) -> Duration {
    let stages = config.before.iter().map(|it| it.place.stage + 1).max().unwrap_or(1);
    let graces = config.before.iter().map(|it| it.stop_grace());
    (graces.fold(config.connect.stop_grace(), Duration::max) + SLACK) * stages
}

/// In a sandbox, a database sees neither the port nor the process of its twin in another, and both
/// would write the same files. The lock goes with the sandbox's last process.
fn lock_services(request: &Request) -> anyhow::Result<Option<OwnedFd>> {
    if !request.serves || request.config.before.is_empty() {
        return Ok(None);
    }
    let Request { working_dir, config, .. } = request;
    let folder = File::open(working_dir).with_context(|| format!("cannot open {working_dir:?}"))?;
    let (began, patience) = (Instant::now(), guardian_time(config));
    for round in 0.. {
        // A file system without locks is no reason to refuse.
        let Err(TryLockError::WouldBlock) = folder.try_lock() else { break };
        if round == 0 {
            eprintln!("shellproof-server: waiting for another sandbox in {working_dir:?} to end");
        }
        ensure!(
            began.elapsed() < patience,
            "another sandboxed server runs services in {working_dir:?}, and two of each would \
             write the same files\nend that server, or give this one a config without `before`"
        );
        std::thread::sleep(LOCK_POLL);
    }
    Ok(Some(dup(folder)?))
}
