//! The limits on processes and open files.

use std::path::Path;
use std::{fs, io};

use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::getuid;
use procfs_core::process::{LimitValue, Limits};
use procfs_core::{FromRead, LoadAverage, ProcessCGroups};

pub fn descriptor_limit() -> io::Result<u64> {
    Ok(getrlimit(Resource::RLIMIT_NOFILE)?.0)
}

pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// The least room for processes and threads that any limit leaves, and that limit, unless the
/// room is `ample`.
pub fn room_for_tasks(ample: u64) -> Option<(u64, String)> {
    of_user(ample).into_iter().chain(of_cgroups()).filter(|(tasks, _)| *tasks < ample).min()
}

fn of_user(ample: u64) -> Option<(u64, String)> {
    let limits = Limits::from_file("/proc/self/limits").ok()?;
    let LimitValue::Value(limit) = limits.max_processes.soft_limit else { return None };
    let users = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let is_exempt = getuid().is_root() && users.split_whitespace().take(2).all(|id| id == "0");
    let everybodys = u64::from(LoadAverage::from_file("/proc/loadavg").ok()?.max);
    // Counting the user's own takes a look at every process.
    if is_exempt || limit.saturating_sub(everybodys) >= ample {
        return None;
    }
    let tasks = limit.saturating_sub(super::processes::threads_of(getuid()));
    Some((tasks, format!("ulimit -u {limit}")))
}

fn of_cgroups() -> Vec<(u64, String)> {
    let of_one = |folder: &Path| {
        let read = |name| fs::read_to_string(folder.join(name)).ok()?.trim().parse::<u64>().ok();
        let limit = read("pids.max")?;
        let tasks = limit.saturating_sub(read("pids.current")?);
        Some((tasks, format!("the cgroup's pids.max of {limit}")))
    };
    let mut found = Vec::new();
    for group in ProcessCGroups::from_file("/proc/self/cgroup").into_iter().flatten() {
        // Version 2 names no controller.
        let controller = group.controllers.join(",");
        if controller.is_empty() || controller == "pids" {
            let own = format!("/sys/fs/cgroup/{controller}{}", group.pathname);
            found.extend(Path::new(&own).ancestors().filter_map(of_one));
        }
    }
    found
}
