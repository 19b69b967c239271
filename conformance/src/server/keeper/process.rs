//! What a keeper does. It has one thread, so that a process limit cannot cripple it.

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout, getpid};

use super::{News, Order, SOCKET, STRAY, Start, receive, send};
use crate::base::interrupt::interrupted;
use crate::base::processes::Process;
use crate::base::{clock, processes, sys};
use crate::contract::timing;

/// A SIGCHLD ends each wait early, unless it came just before.
const LONGEST_WAIT_MS: u16 = 100;

struct Keeper {
    socket: UnixStream,
    /// Left a zombie until it is dismissed, so that its id names its group and no other.
    server: Option<Pid>,
    told_of_exit: bool,
}

pub fn main() -> io::Result<()> {
    let socket = UnixStream::from(sys::take_descriptor(SOCKET)?);
    let mut orders = BufReader::new(socket.try_clone()?);
    sys::catch_interrupts();
    sys::wake_on(Signal::SIGCHLD);
    #[cfg(target_os = "linux")]
    {
        let _ = nix::sys::prctl::set_name(&std::ffi::CString::new(super::NAME)?);
        // Without the table we could not find what we adopt.
        let _ = nix::sys::prctl::set_child_subreaper(processes::table_is_ours());
    }
    send(&socket, &News::Ready)?;
    let Some(Order::Start(start)) = receive(&mut orders) else { return Ok(()) };
    clock::set_scale(start.time_scale);
    let server = match launch(&start) {
        Ok(server) => server,
        Err(error) => {
            let errno = error.raw_os_error().unwrap_or(libc::EINVAL);
            return send(&socket, &News::CannotStart { errno });
        }
    };
    let mut keeper = Keeper { socket, server: Some(server), told_of_exit: false };
    keeper.tell(News::Started { pid: server.as_raw() });

    while keeper.collect() && !interrupted() {
        let mut readable = [PollFd::new(keeper.socket.as_fd(), PollFlags::POLLIN)];
        if poll(&mut readable, LONGEST_WAIT_MS) == Ok(1) {
            let Some(Order::Dismiss) = receive(&mut orders) else { break };
            keeper.dismiss();
        }
    }
    keeper.dismiss();
    processes::kill_all(|| processes::descendants(getpid()));
    keeper.collect();
    Ok(())
}

fn launch(start: &Start) -> io::Result<Pid> {
    let open =
        |path: &str| File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path);
    let null = open("/dev/null")?;
    let terminal = start.terminal.as_deref().map(open).transpose()?;
    let mut command = Command::new(&start.argv[0]);
    command.args(&start.argv[1..]).envs(start.env.iter().cloned());
    sys::isolate(&mut command);
    sys::die_with_parent(&mut command);
    if let Some(terminal) = &terminal {
        sys::control_terminal(&mut command, terminal.as_raw_fd());
    }
    if start.leaks_descriptor {
        sys::pass_descriptor(&mut command, null.as_raw_fd(), STRAY);
    }
    let server = Pid::from_raw(command.spawn()?.id() as i32);
    // From here on the server alone holds its pipes.
    let _ = (dup2_stdin(&null), dup2_stdout(&null), dup2_stderr(&null));
    Ok(server)
}

impl Keeper {
    fn tell(&self, news: News) {
        let _ = send(&self.socket, &news);
    }

    /// Reaps promptly, as init would: to a server that polls its group, a zombie looks alive.
    /// Returns whether any child is left.
    fn collect(&mut self) -> bool {
        if !self.told_of_exit
            && let Some(wait_status) = self.server.and_then(sys::peek_exit)
        {
            self.tell(News::Exited { wait_status });
            self.told_of_exit = true;
        }
        for child in processes::children().into_iter().filter(|pid| Some(*pid) != self.server) {
            let _ = waitpid(child, Some(WaitPidFlag::WNOHANG));
        }
        sys::has_children()
    }

    fn dismiss(&mut self) {
        let Some(server) = self.server else { return };
        // SIGTERM first, which a wrapper such as `docker run` passes on.
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let _ = killpg(server, signal);
            let deadline = Instant::now() + timing::dismissal();
            while self.collect() && !self.told_of_exit && Instant::now() < deadline {
                std::thread::sleep(clock::poll_interval() / 10);
            }
        }
        let is_in_session = |process: &Process| process.session == server;
        processes::kill_all(|| processes::table().into_iter().filter(is_in_session).collect());
        let _ = waitpid(server, Some(WaitPidFlag::WNOHANG));
        self.server = None;
        self.tell(News::Dismissed);
    }
}
