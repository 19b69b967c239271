//! Lets one server serve several checks in turn.

use super::{Runner, Task};
use crate::contract::{Checked, Need};
use crate::lab::{Control, Lab};
use crate::server::Target;

/// A lab whose server has answered every call so far.
pub struct IdleServer<'a> {
    lab: Lab<'a>,
    /// The last that it served.
    task: Task<'a>,
    launch: LaunchKey,
    /// The ids of those checks.
    history: Vec<String>,
}

/// Whether the launch sets a short timeout, and which cap.
type LaunchKey = (bool, Option<usize>);

impl IdleServer<'_> {
    pub fn can_serve(&self, task: &Task) -> bool {
        task.can_share() && self.task.is_alike(task)
    }

    /// Whether it is likely to serve with no new launch.
    pub fn suits(&self, task: &Task) -> bool {
        self.can_serve(task) && self.launch == task.launch_key(self.lab.target())
    }
}

impl Task<'_> {
    /// Whether it signals, counts or configures its server, or disguises the client.
    pub fn handles_its_server(&self) -> bool {
        use Need::*;
        let is_private = |need: &Need| {
            matches!(need, OwnServer | Config | Http | SymlinkedRoot | ConfiguredVariable(_))
        };
        self.check.needs.iter().any(is_private)
    }

    /// What a check leaves in a server's only shell would be our doing, and not the server's.
    pub fn can_share(&self) -> bool {
        !self.handles_its_server() && !self.tool.has_one_session()
    }

    /// Whether the same server could serve both.
    pub fn is_alike(&self, other: &Task) -> bool {
        self.tool.name == other.tool.name && self.is_in_second_era == other.is_in_second_era
    }

    /// Tasks with the same key start with the same launch.
    fn launch_key(&self, target: &Target) -> LaunchKey {
        let needs = &self.check.needs;
        let is_short =
            needs.contains(&Need::ShortTimeout) || needs.contains(&Need::ShortTimeoutIfAny);
        let cap = needs.iter().find_map(|need| match need {
            Need::CapIfAny(cap) | Need::ExactCap(cap) => Some(*cap),
            _ => None,
        });
        (
            is_short && Control::of_timeout(target, self.tool) == Control::AtLaunch,
            cap.filter(|_| Control::of_cap(target, self.tool) == Control::AtLaunch),
        )
    }
}

impl<'a> Runner<'a> {
    /// With the checks that its server has been through.
    pub(super) fn lab_for(
        &self,
        task: Task<'a>,
        idle: &mut Option<IdleServer<'a>>,
    ) -> Checked<(Lab<'a>, Vec<String>)> {
        // One that cannot serve goes first, since it may hold the port.
        let (mut lab, history) = match idle.take().filter(|idle| idle.can_serve(&task)) {
            Some(IdleServer { mut lab, history, .. }) => {
                lab.meet_all(&task.check.needs).map(|()| (lab, history))?
            }
            None => (Lab::new(self.site, task.tool, &task.check.needs)?, Vec::new()),
        };
        if task.is_in_second_era {
            lab.switch_era(task.era(&self.site.target));
        }
        Ok((lab, history))
    }

    pub(super) fn hand_on(
        &self,
        lab: Lab<'a>,
        task: Task<'a>,
        history: &[String],
    ) -> Option<IdleServer<'a>> {
        // A check with a server of its own may have told it to end, which can take a while.
        let lab = (self.shares_servers && task.can_share()).then(|| lab.hand_on())??;
        let launch = task.launch_key(lab.target());
        let history = history.iter().chain([&task.check.id]).cloned().collect();
        Some(IdleServer { lab, task, launch, history })
    }
}
