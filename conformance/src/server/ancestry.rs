//! Finds the server's own process behind any wrapper, by climbing from a command that it runs.

use std::time::Duration;

use super::Launched;
use crate::base::os::{self, Pid, Process};

impl Launched {
    /// The nearest `eligible` ancestor of `command` in this launch, and if possible no shell.
    /// `command_line` tells it from a wrapper of that one command, such as `timeout 60 sh -c`.
    pub fn server_above(
        &self,
        command: Pid,
        command_line: &str,
        eligible: impl Fn(&Process) -> bool,
    ) -> Option<Process> {
        let mut ancestors: Vec<Process> = Process::find(command)?.ancestors().collect();
        let top = ancestors.iter().position(|process| process.pid == self.pid())?;
        ancestors.truncate(top + 1);
        let wraps = |it: &Process| it.command_line().replace('\'', "").contains(command_line);
        ancestors.retain(|process| eligible(process) && !wraps(process));
        ancestors.iter().find(|process| !process.is_shell()).or(ancestors.first()).cloned()
    }

    /// How long all the processes of this launch have run, or queued to run.
    pub fn demand(&self) -> Option<Duration> {
        os::descendants(self.reaper)
            .iter()
            .filter_map(Process::demand)
            .reduce(Duration::saturating_add)
    }

    /// Whether `process` was started by this launch.
    pub fn contains(&self, process: Pid) -> bool {
        os::is_below(process, self.reaper)
    }
}
