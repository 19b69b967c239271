//! What a process passes on to its children besides variables and descriptors.

use std::collections::BTreeMap;
use std::path::Path;

use crate::base::processes::Process;
use crate::checks::prelude::*;

/// What a login shell's profile sets, whatever it was given.
const USUAL_UMASK: &str = "0022";

/// Whether `command` runs as the server's user, and in no container or sandbox of its own.
pub fn are_neighbours(server: &Process, command: &Process) -> bool {
    let place = |process: &Process| {
        let mounts = std::fs::read_link(format!("/proc/{}/ns/mnt", process.pid)).ok();
        (mounts, status(process, "Uid"))
    };
    place(server) == place(command)
}

/// The oracle is the server's parent, since the server may have changed its own. `launched` is the
/// program that the user named, which may be a wrapper such as `nice` that became the server.
pub fn are_inherited(command: &Process, server: &Process, launched: &str) -> Checked {
    let name = Path::new(launched).file_name().unwrap_or_default().to_string_lossy();
    let may_be_wrapped = !server.command_line().contains(&*name);
    let parent = server.ancestors().next();
    let oracles: Vec<_> = parent.iter().chain(may_be_wrapped.then_some(server)).map(of).collect();
    for (name, value) in of(command) {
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

fn of(process: &Process) -> BTreeMap<String, String> {
    let mut attributes = BTreeMap::new();
    for name in ["Umask", "NoNewPrivs"] {
        attributes.extend(status(process, name).map(|value| (name.into(), value)));
    }
    let oom = process.file("oom_score_adj");
    attributes.extend(oom.map(|value| ("oom_score_adj".into(), value.trim().into())));
    attributes.insert("niceness".into(), process.niceness.to_string());
    let limits = process.file("limits").unwrap_or_default();
    for line in regex!(r"(?m)^(Max .+?) {2,}(\w+)").captures_iter(&limits) {
        attributes.insert(line[1].into(), line[2].into());
    }
    attributes
}

fn status(process: &Process, field: &str) -> Option<String> {
    let value = |line: &str| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned());
    process.file("status")?.lines().find_map(value)
}
