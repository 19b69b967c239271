//! What a [reaper](crate::reaper) does. It has one thread, so that a process limit cannot cripple it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::time::{Duration, Instant};

use super::numbers::*;
use super::{NULL_DEVICE, Socket, sys};
use crate::reaper::{News, Order, SOCKET, STRAY, Start};
use crate::wire::{receive, send};

const INTERRUPTS: [i32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

struct Reaper {
    socket: Socket,
    /// Has a byte for each signal that has come.
    signals: Socket,
    /// Left a zombie until it is dismissed, so that its id names its group and no other.
    server: Option<i32>,
    has_exited: bool,
    grace: Duration,
}

pub fn serve_as_reaper() -> io::Result<()> {
    // So that what ends the harness's group leaves us to clean up.
    sys::succeeded(sys::setsid())?;
    sys::unblock_all();
    let socket = Socket::from(sys::take_descriptor(SOCKET)?);
    let (signals, handlers_end) = Socket::pair()?;
    signals.set_nonblocking(true).and(handlers_end.set_nonblocking(true))?;
    sys::tell_of_signals(handlers_end.into());
    INTERRUPTS.into_iter().chain([SIGCHLD]).for_each(sys::catch);
    // Without the table we could not find what we adopt.
    if table_is_ours() {
        sys::adopt_orphans();
    }
    send(&socket, &News::Ready)?;
    let Some(Order::Start(start)) = receive(&socket) else { return Ok(()) };
    let server = match launch(&start) {
        Ok(server) => server,
        Err(error) => return send(&socket, &News::CannotStart(error.raw_os_error().unwrap_or(22))),
    };
    let _ = send(&socket, &News::Started(server));
    Reaper { socket, signals, server: Some(server), has_exited: false, grace: start.grace }.serve();
    Ok(())
}

fn launch(start: &Start) -> io::Result<i32> {
    let open =
        |path: &str| File::options().read(true).write(true).custom_flags(O_NOCTTY).open(path);
    let null = open(NULL_DEVICE)?;
    let terminal = start.terminal.as_deref().map(open).transpose()?;
    let mut command = Command::new(&start.argv[0]);
    command.args(&start.argv[1..]);
    for (name, value) in &start.env {
        command.env(OsStr::from_bytes(name), OsStr::from_bytes(value));
    }
    sys::isolate(&mut command);
    sys::die_with_parent(&mut command);
    if let Some(terminal) = &terminal {
        sys::control_terminal(&mut command, terminal.as_raw_fd());
    }
    if start.leaks_descriptor {
        sys::pass_descriptor(&mut command, null.as_raw_fd(), STRAY);
    }
    let server = command.spawn()?.id() as i32;
    // From here on the server alone holds its pipes.
    let _ = sys::replace_stdio(null.as_raw_fd());
    Ok(server)
}

impl Reaper {
    fn serve(&mut self) {
        while self.collect() && !INTERRUPTS.into_iter().any(sys::has_caught) {
            let sockets = [&self.socket, &self.signals].map(Socket::as_raw_fd);
            if sys::await_ready(sockets, POLLIN, -1)[0] {
                let Some(Order::Dismiss) = receive(&self.socket) else { break };
                self.dismiss();
            }
        }
        self.dismiss();
        // As each dies, its children become ours.
        self.kill_all(children);
    }

    /// Reaps promptly, as init would: to a server that polls its group, a zombie looks alive.
    /// Returns whether any child is left.
    fn collect(&mut self) -> bool {
        while let Ok(1..) = (&self.signals).read(&mut [0; 64]) {}
        if let Some(server) = self.server.filter(|_| !self.has_exited)
            && let Ok(Some((_, wait_status))) = sys::peek_exit(P_PID, server)
        {
            let _ = send(&self.socket, &News::Exited(wait_status));
            self.has_exited = true;
        }
        if matches!(sys::peek_exit(P_ALL, 0), Ok(Some(_))) {
            children().into_iter().filter(|child| Some(*child) != self.server).for_each(reap);
        }
        sys::peek_exit(P_ALL, 0).is_ok()
    }

    /// Until a child ends, or `limit` has passed.
    fn pause(&self, limit: Duration) {
        sys::await_ready([self.signals.as_raw_fd()], POLLIN, limit.as_millis() as i32 + 1);
    }

    fn dismiss(&mut self) {
        let Some(server) = self.server else { return };
        // SIGTERM first, which a wrapper such as `docker run` passes on.
        for signal in [SIGTERM, SIGKILL] {
            sys::kill(-server, signal);
            let deadline = Instant::now() + self.grace;
            while self.collect() && !self.has_exited && Instant::now() < deadline {
                self.pause(deadline - Instant::now());
            }
        }
        self.kill_all(|| everybody().filter(|pid| sys::getsid(*pid) == server).collect());
        reap(server);
        self.server = None;
        let _ = send(&self.socket, &News::Dismissed);
    }

    /// Kills what `list` finds until it finds nothing alive.
    fn kill_all(&mut self, list: impl Fn() -> Vec<i32>) {
        let deadline = Instant::now() + self.grace * 4;
        while self.collect() && Instant::now() < deadline {
            let alive = Vec::from_iter(list().into_iter().filter(|pid| is_alive(*pid)));
            // One that died during the listing may have left us its children.
            if alive.is_empty() && (self.server.is_some() || !table_is_ours()) {
                return;
            }
            alive.into_iter().for_each(|pid| _ = sys::kill(pid, SIGKILL));
            self.pause(Duration::from_millis(4));
        }
    }
}

fn reap(child: i32) {
    sys::waitpid(child, &mut 0, WNOHANG);
}

/// Whether an id from `/proc` names the same process in `kill`.
pub fn table_is_ours() -> bool {
    // `NSpid` has our id in each PID namespace, from that of `/proc` down to our own.
    let ids = status("self", "NSpid").or_else(|| status("self", "Pid"));
    ids == Some(std::process::id().to_string())
}

fn status(process: impl std::fmt::Display, field: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{process}/status")).ok()?;
    let value = |line: &str| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned());
    String::from_utf8_lossy(&status).lines().find_map(value)
}

/// A process whose first thread has ended shows as a zombie while its others run.
fn is_alive(pid: i32) -> bool {
    status(pid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
        || status(pid, "Threads").is_some_and(|threads| threads != "1" && threads != "0")
}

fn everybody() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").ok().filter(|_| table_is_ours()).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

fn children() -> Vec<i32> {
    // Not every kernel keeps this list.
    match fs::read_to_string("/proc/thread-self/children").ok().filter(|_| table_is_ours()) {
        Some(list) => list.split_whitespace().flat_map(str::parse).collect(),
        None => everybody().filter(|pid| sys::peek_exit(P_PID, *pid).is_ok()).collect(),
    }
}
