//! Lets one server serve several checks in turn, with no check blamed for what an earlier one did.
//!
//! A server is handed on only after a pass. Whatever else comes of a shared server is tried again
//! on a fresh one.

use super::{Runner, Task, Trial};
use crate::adapter::Mapping;
use crate::contract::{Basis, Checked, Need, Stop};
use crate::lab::{Control, Lab, Route};
use crate::server::Target;

/// A lab whose server has passed every check so far.
pub struct Spare<'a> {
    lab: Lab<'a>,
    tool: &'a Mapping,
    launch: LaunchKey,
    last_check: &'a str,
}

/// Whether the launch sets a short timeout, and which cap.
type LaunchKey = (bool, Option<usize>);

impl Spare<'_> {
    pub fn can_serve(&self, task: &Task) -> bool {
        task.can_share() && self.tool.name == task.tool.name
    }

    /// Whether it is likely to serve with no new launch.
    pub fn suits(&self, task: &Task) -> bool {
        self.can_serve(task) && self.launch == task.launch_key(self.lab.target())
    }
}

impl Task<'_> {
    /// Whether it neither signals, counts nor configures its server, nor disguises the client.
    pub fn can_share(&self) -> bool {
        use Need::*;
        let is_private = |need: &Need| {
            matches!(need, OwnServer | Config | Http | SymlinkedRoot | ConfiguredVariable(_))
        };
        !self.check.needs.iter().any(is_private)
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
    pub(super) fn lab_for(
        &self,
        task: Task<'a>,
        spare: &mut Option<Spare<'a>>,
    ) -> Checked<Lab<'a>> {
        // One that cannot serve goes first, since it may hold the port.
        match spare.take().filter(|spare| spare.can_serve(&task)) {
            Some(Spare { mut lab, .. }) => lab.meet_all(&task.check.needs).map(|()| lab),
            None => Lab::new(self.site, task.tool, &task.check.needs),
        }
    }

    /// After a pass.
    pub(super) fn hand_on(&self, lab: Lab<'a>, task: Task<'a>) -> Option<Spare<'a>> {
        // A check with a server of its own may have told it to end, which can take a while.
        let lab = (self.shares_servers && task.can_share()).then(|| lab.hand_on())??;
        let launch = task.launch_key(lab.target());
        Some(Spare { lab, tool: task.tool, launch, last_check: &task.check.id })
    }

    pub(super) fn try_sharing(
        &self,
        route: Route,
        task: Task<'a>,
        spare: &mut Option<Spare<'a>>,
    ) -> Trial {
        let last_check = spare.as_ref().map_or("", |spare| spare.last_check);
        let mut first = self.try_by(route, task, spare);
        let is_in_doubt = match &first.result {
            _ if !first.evidence.is_shared => false,
            Err(Stop::Breach(breach)) if breach.is_leak => {
                first
                    .add_note("its server had been through other checks; --fresh gives it its own");
                false
            }
            Err(Stop::Breach(breach)) => breach.basis == Basis::Fact,
            Err(Stop::Skip(_)) => true,
            // The other doubts are settled alone, and on a fresh server too.
            Ok(()) | Err(Stop::Undecided(_)) => false,
        };
        if !is_in_doubt {
            return first;
        }
        let mut fresh = self.try_by(route, task, spare);
        fresh.took += first.took;
        if let (Err(breach @ Stop::Breach(_)), Ok(())) = (&first.result, &fresh.result) {
            fresh.add_note(&format!("{} (just after {last_check})", only_when_shared(breach)));
        }
        fresh
    }
}

pub fn only_when_shared(doubt: &Stop) -> String {
    format!(
        "it passes on a fresh server, but did not on one that had been through other checks: {doubt}"
    )
}
