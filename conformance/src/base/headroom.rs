//! How close the machine's limits are. A server inherits them, and fails through no fault of its
//! own when it meets one.

use std::fs;
use std::path::Path;

use anyhow::ensure;
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::getuid;
use procfs_core::process::{LimitValue, Limits};
use procfs_core::{FromRead, LoadAverage, ProcessCGroups};

use super::processes;

/// A check's threads, its server's and its probes'.
const TASKS_FOR_A_CHECK: u64 = 64;
const DESCRIPTORS_FOR_A_CHECK: u64 = 32;
/// More than a whole run takes.
const AMPLE_TASKS: u64 = 3000;
/// Below this a server that is given several calls at once runs out.
const FEWEST_DESCRIPTORS: u64 = 128;

/// A process limit that a run might reach. It counts threads too.
pub struct Headroom {
    tasks: u64,
    limit: String,
}

impl Headroom {
    pub fn now() -> Option<Self> {
        let limits = of_user().into_iter().chain(of_cgroups());
        limits.filter(|room| room.tasks < AMPLE_TASKS).min_by_key(|room| room.tasks)
    }

    /// So little is left that a start may have failed a moment ago.
    pub fn is_used_up(&self) -> bool {
        self.tasks < TASKS_FOR_A_CHECK / 2
    }
}

impl std::fmt::Display for Headroom {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { tasks, limit } = self;
        write!(f, "the process limit ({limit}) leaves room for {tasks} more processes or threads")
    }
}

/// How many checks fit side by side. It is an error if not even one does.
pub fn checks_at_once() -> anyhow::Result<usize> {
    let descriptors = getrlimit(Resource::RLIMIT_NOFILE)?.0;
    ensure!(
        descriptors >= FEWEST_DESCRIPTORS,
        "the limit on open files (ulimit -n) is {descriptors}; a run needs {FEWEST_DESCRIPTORS}"
    );
    let mut checks = descriptors / DESCRIPTORS_FOR_A_CHECK;
    if let Some(room) = Headroom::now() {
        ensure!(room.tasks >= TASKS_FOR_A_CHECK, "{room}; a run needs {TASKS_FOR_A_CHECK}");
        checks = checks.min(room.tasks / TASKS_FOR_A_CHECK);
    }
    Ok(checks as usize)
}

fn of_user() -> Option<Headroom> {
    let limits = Limits::from_file("/proc/self/limits").ok()?;
    let LimitValue::Value(limit) = limits.max_processes.soft_limit else { return None };
    let users = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let is_exempt = getuid().is_root() && users.split_whitespace().take(2).all(|id| id == "0");
    let everybodys = u64::from(LoadAverage::from_file("/proc/loadavg").ok()?.max);
    // Counting the user's own takes a look at every process.
    if is_exempt || limit.saturating_sub(everybodys) >= AMPLE_TASKS {
        return None;
    }
    let tasks = limit.saturating_sub(processes::threads_of(getuid()));
    Some(Headroom { tasks, limit: format!("ulimit -u {limit}") })
}

fn of_cgroups() -> Vec<Headroom> {
    let of_one = |folder: &Path| {
        let read = |name| fs::read_to_string(folder.join(name)).ok()?.trim().parse::<u64>().ok();
        let limit = read("pids.max")?;
        let tasks = limit.saturating_sub(read("pids.current")?);
        Some(Headroom { tasks, limit: format!("the cgroup's pids.max of {limit}") })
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
