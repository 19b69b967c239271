//! What a process passes on to its children besides variables and descriptors.

use std::path::Path;

use crate::base::os::Process;
use crate::checks::prelude::*;

/// What a login shell's profile sets, whatever it was given.
const USUAL_UMASK: &str = "0022";

/// The oracle is the server's parent, since the server may have changed its own. `launched` is the
/// program that the user named, which may be a wrapper such as `nice` that became the server.
pub fn are_inherited(command: &Process, server: &Process, launched: &str) -> Checked {
    let name = Path::new(launched).file_name().unwrap_or_default().to_string_lossy();
    let may_be_wrapped = !server.command_line().contains(&*name);
    let parent = server.ancestors().next();
    let oracles: Vec<_> =
        parent.iter().chain(may_be_wrapped.then_some(server)).map(Process::attributes).collect();
    for (name, value) in command.attributes() {
        let given: Vec<&String> = oracles.iter().filter_map(|oracle| oracle.get(&name)).collect();
        let suits = |given: &&String| {
            **given == value || (name.starts_with(LIMIT) && limit(&value) > limit(given))
        };
        if let Some(first) =
            given.first().filter(|_| !given.iter().any(suits) && value != USUAL_UMASK)
        {
            return Err(breach(format!("{name}: {first}, as the server was given"), value));
        }
    }
    Ok(())
}

/// A limit may be raised, as many runtimes do for open files.
const LIMIT: &str = "Max ";

fn limit(value: &str) -> u64 {
    value.parse().unwrap_or(u64::MAX)
}
