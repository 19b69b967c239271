//! What the `restart` and `healthcheck` areas share: supervised probes, ports, and the gate.

mod gate;
mod port;

pub use self::gate::Gate;
pub use self::port::Port;
use super::prelude::*;
use crate::lab::{OwnServer, Supervised};

/// A `before` command that acts out `steps`. `policy` is its config, less the command.
pub fn supervised(
    lab: &mut Lab,
    steps: impl IntoIterator<Item = Step>,
    policy: Value,
) -> Checked<Supervised> {
    Ok(Supervised { script: lab.script(&Vec::from_iter(steps))?, policy })
}

/// Launches and opens a new server with these `before` commands.
pub fn supervise(lab: &mut Lab, commands: &[&Supervised]) -> Checked<OwnServer> {
    let server = lab.launch_supervising(commands)?;
    // The call is for a gateway, which starts the configured server on first use.
    match lab.send(Call::new([])) {
        // The same launch opened without them, so the commands are what ended it.
        Err(stop) if server.exit_status().is_some() => {
            Err(breach("the server runs its `before` commands and serves", stop))
        }
        sent => sent.map(|_| server),
    }
}

/// Waits for start number `attempt`, counted from 1.
pub fn nth_start(server: &OwnServer, command: &Supervised, attempt: usize) -> Checked<Probe> {
    let is_settled = || starts(command).len() >= attempt || server.exit_status().is_some();
    command.script.bell().holds_within(timing::patience(), is_settled);
    let starts = starts(command);
    if let Some(leader) = starts.get(attempt - 1) {
        return Ok(leader.clone());
    }
    let expected = format!("start {attempt} of {}", describe(command));
    Err(match server.exit_status() {
        Some(status) => {
            breach(expected, format!("{} starts; the server ended ({status})", starts.len()))
        }
        None => Basis::Silence.breach(expected, format!("{} starts", starts.len())),
    })
}

/// Requires `count` starts, and no more within `watch` of the last.
pub fn starts_exactly(
    server: &OwnServer,
    command: &Supervised,
    count: usize,
    watch: Duration,
) -> Checked {
    nth_start(server, command, count)?;
    command.script.bell().holds_within(watch, || starts(command).len() > count);
    let seen = starts(command).len();
    let expected = format!("{count} starts of {}", describe(command));
    require(seen == count, expected, format!("{seen} or more"))
}

fn starts(command: &Supervised) -> Tree {
    command.script.named(LEADER)
}

fn describe(command: &Supervised) -> String {
    match command.policy.get("restart") {
        Some(block) => format!("restart: {block}"),
        None => "a command with no restart block".into(),
    }
}
