//! A server that is one check's alone, to signal, inspect or configure.

use std::process::ExitStatus;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use shellproof_probe::{PROBE_NAME, Step};

use super::{Call, Lab};
use crate::base::os::{self, Process};
use crate::base::sync::Shut;
use crate::contract::{Checked, undecided, unmet};
use crate::driver::supervisor::{self, Supervised};
use crate::server::{Launched, Server};
use crate::witness::Probe;

/// One launch. After its dismissal it has nothing to tell.
#[derive(Clone)]
pub struct OwnServer(Weak<Server>);

impl Lab<'_> {
    /// The server, launched now if need be, without a word sent to it.
    pub fn own_server(&mut self) -> Checked<OwnServer> {
        // So that the declared needs stay true, and the plan can rely on them.
        if !self.owns_server {
            return Err(undecided("the check does not declare that it needs its own server"));
        }
        Ok(OwnServer(Rc::downgrade(self.launcher.launch()?)))
    }

    /// The own server, for a check that speaks to it before any handshake.
    pub fn unopened_server(&mut self) -> Checked<&Server> {
        self.own_server()?;
        Ok(self.launcher.launch()?)
    }

    /// Takes the handshake as far as `limit` allows, and says whether it is done.
    pub fn try_to_open(&mut self, limit: Duration) -> Checked<bool> {
        self.launcher.try_to_open(limit)
    }

    /// Launches a new server with these `before` commands, and says nothing to it yet.
    pub fn launch_supervising(&mut self, commands: &[&Supervised]) -> Checked<OwnServer> {
        supervisor::configure(&mut self.launcher, commands);
        self.own_server()
    }

    /// Whether a lasting shell was opened for this check, or by the server that it launched.
    pub fn owns_its_shell(&mut self) -> Checked<bool> {
        if !self.tool().has_one_session() {
            return Ok(true);
        }
        let running = self.start(Call::new([Step::Hold]))?;
        let server = self.server()?.launched();
        let is_ours = server.zip(running.leader.pid).is_some_and(|(it, pid)| it.contains(pid));
        running.let_end().map(|()| is_ours)
    }

    /// Finds the server's process behind any wrapper: the probe's nearest ancestor that was there
    /// before the first call and is not a shell. Call it before any other call.
    pub fn find_server_process(&mut self) -> Checked<Process> {
        let launched = self.server()?.launched().map(Launched::pid);
        let mut older: Vec<_> =
            launched.into_iter().flat_map(os::descendants).map(|it| it.pid).collect();
        older.extend(launched);
        let server = self.own_server()?;
        let running = self.start(Call::new([Step::Hold]))?;
        let found = server.find_above(&running.leader, |process| older.contains(&process.pid));
        running.leader.go_on(0);
        running.finish()?;
        found
    }
}

impl OwnServer {
    pub fn launched_at(&self) -> Option<Instant> {
        self.look(|launched| Some(launched.started))
    }

    /// The process that was launched, which may be a wrapper.
    pub fn launched_process(&self) -> Checked<Process> {
        let found = self.look(|launched| Process::find(launched.pid()));
        found.map_or_else(|| unmet("the server's process cannot be found"), Ok)
    }

    /// The server's process among the ancestors of a live probe.
    pub fn process_above(&self, probe: &Probe) -> Checked<Process> {
        self.find_above(probe, |_| true)
    }

    /// Whether a signal to the group of a live probe can reach only what this check has started.
    pub fn owns_group_of(&self, probe: &Probe) -> bool {
        // A group lies within a session, and every session below a reaper was begun there.
        probe.facts.leads_group
            || self.look(|launched| Some(launched.contains(probe.pid?))) == Some(true)
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.look(|launched| launched.exit()).map(|(status, _)| status)
    }

    pub fn stderr(&self) -> String {
        self.look(|launched| Some(launched.stderr())).unwrap_or_default()
    }

    /// Nobody reads its stderr for as long as the returned value lives.
    pub fn ignore_stderr(&self) -> Option<Shut> {
        self.look(|launched| Some(launched.stderr_valve.shut()))
    }

    pub fn close_stdin(&self) {
        if let Some(server) = self.0.upgrade()
            && let Some(stdio) = server.client().stdio()
        {
            stdio.close();
        }
    }

    fn find_above(&self, probe: &Probe, eligible: impl Fn(&Process) -> bool) -> Checked<Process> {
        let command_line = format!("{PROBE_NAME} {}", probe.script);
        match self.look(|launched| launched.server_above(probe.pid?, &command_line, eligible)) {
            Some(process) => Ok(process),
            None => unmet("the server's process is not among the command's ancestors"),
        }
    }

    fn look<T>(&self, at: impl FnOnce(&Launched) -> Option<T>) -> Option<T> {
        at(self.0.upgrade()?.launched()?)
    }
}
