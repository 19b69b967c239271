//! Finds the server's own process behind any wrapper, by climbing from a command that it runs.

use nix::unistd::Pid;

use super::Launched;
use crate::base::processes::Process;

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

    /// Whether `process` was started by this launch.
    pub fn contains(&self, process: Pid) -> bool {
        let mut ancestors = Process::find(process).into_iter().flat_map(|it| it.ancestors());
        ancestors.any(|ancestor| ancestor.pid == self.keeper)
    }
}
