//! How close the machine's limits are. A server inherits them, and fails through no fault of its
//! own when it meets one.

use anyhow::ensure;

use super::os;

/// A check's threads, its server's and its probes'.
const TASKS_FOR_A_CHECK: u64 = 64;
const DESCRIPTORS_FOR_A_CHECK: u64 = 32;
/// More than a whole run takes.
const AMPLE_TASKS: u64 = 3000;
/// Below this a server that is given several calls at once runs out.
const FEWEST_DESCRIPTORS: u64 = 128;

/// A process limit that a run might reach. It counts threads too.
#[derive(Clone)]
pub struct Headroom {
    tasks: u64,
    limit: String,
}

impl Headroom {
    pub fn now() -> Option<Self> {
        os::room_for_tasks(AMPLE_TASKS).map(|(tasks, limit)| Self { tasks, limit })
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
    let descriptors = os::descriptor_limit()?;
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
