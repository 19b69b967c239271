//! The local process that stands for a machine: shellproof-server itself, ssh, kubectl.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use super::Machine;

/// How long each step of stopping may take: after EOF, after SIGTERM and after SIGKILL.
const STOP_STEP: Duration = Duration::from_secs(1);
/// How long a process that has closed its output gets to exit and finish its last words.
const LAST_WORDS: Duration = Duration::from_millis(250);
const MAX_LOGGED_LINE_BYTES: u64 = 2048;

pub struct Child {
    process: tokio::process::Child,
    last_stderr_line: watch::Receiver<String>,
}

impl Child {
    pub fn spawn(machine: &Machine) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        let argv = &machine.server.command.0;
        let mut process = Command::new(&argv[0])
            .args(&argv[1..])
            .env_clear()
            .envs(machine.environment.borrow().iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // So that a signal reaches a wrapper script's children, and Ctrl-C reaches only us.
            .process_group(0)
            .spawn()?;
        let pipes = (process.stdin.take(), process.stdout.take(), process.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let (last_line, last_stderr_line) = watch::channel(String::new());
        tokio::spawn(log_stderr(machine.to_string(), stderr, last_line));
        Ok((Self { process, last_stderr_line }, stdout, stdin))
    }

    pub async fn exited(&mut self) -> Option<ExitStatus> {
        self.process.wait().await.ok()
    }

    /// Why it went away, as far as it says: ssh, for one, explains itself on stderr.
    pub async fn last_words(&mut self) -> String {
        let stderr_ended = async { while self.last_stderr_line.changed().await.is_ok() {} };
        let _ =
            timeout(LAST_WORDS, async { tokio::join!(self.process.wait(), stderr_ended) }).await;
        let status = self.process.try_wait().ok().flatten().map(|status| format!("; {status}"));
        match self.last_stderr_line.borrow().as_str() {
            "" => status.unwrap_or_default(),
            line => format!("{}; it said: {line}", status.unwrap_or_default()),
        }
    }

    /// Call it with stdin closed. EOF is what crosses ssh, and lets the server kill its commands.
    pub async fn stop(mut self) {
        for signals in [&[][..], &[Signal::SIGTERM, Signal::SIGCONT], &[Signal::SIGKILL]] {
            // There is no id once it has been reaped, so a reused one is never signalled.
            let Some(group) = self.process.id() else { return };
            for signal in signals {
                let _ = killpg(Pid::from_raw(group as i32), *signal);
            }
            let _ = timeout(STOP_STEP, self.process.wait()).await;
        }
    }
}

async fn log_stderr(machine: String, stderr: ChildStderr, last_line: watch::Sender<String>) {
    let mut stderr = BufReader::new(stderr);
    let mut bytes = Vec::new();
    while let Ok(1..) =
        (&mut stderr).take(MAX_LOGGED_LINE_BYTES).read_until(b'\n', &mut bytes).await
    {
        let line = String::from_utf8_lossy(bytes.trim_ascii()).replace(char::is_control, " ");
        bytes.clear();
        if !line.is_empty() {
            tracing::info!("{machine}: {line}");
            last_line.send_replace(line);
        }
        // Buffered lines cost no read, so a flood would otherwise keep the thread to itself.
        tokio::task::coop::consume_budget().await;
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::{BufRead, Write};

    use tokio::time::sleep;
    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::fleet::Fleet;
    use crate::server_id::ServerId;

    #[tokio::test(start_paused = true)]
    async fn a_child_that_lingers_gets_sigterm_after_1_s_and_sigkill_after_2_s() {
        let script =
            "got=none; trap got=TERM TERM; for _ in 1 2 3 4 5; do read _ && echo $got; done";
        let server = serde_json::json!({"name": "stubborn", "command": ["sh", "-c", script]});
        let fleet = Fleet::new(&CancellationToken::new());
        fleet.enlist([(ServerId::FIRST, serde_json::from_value(server).unwrap())].into(), &[]);
        let (child, stdout, stdin) = Child::spawn(&fleet.get(ServerId::FIRST).unwrap()).unwrap();
        // Blocking pipes, so that the clock stands still while the child answers.
        let mut stdin = File::from(stdin.into_owned_fd().unwrap());
        let mut lines = io::BufReader::new(File::from(stdout.into_owned_fd().unwrap())).lines();
        let mut ask = || writeln!(stdin).ok().and_then(|()| lines.next()?.ok());

        tokio::spawn(child.stop());
        for (pause, answer) in
            [(999, Some("none")), (2, Some("TERM")), (998, Some("TERM")), (2, None)]
        {
            sleep(Duration::from_millis(pause)).await;
            assert_eq!(ask().as_deref(), answer);
        }
    }
}
