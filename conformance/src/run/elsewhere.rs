//! Commands that do not share the harness's folder: what the user asks for, and what is then believed.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Instant;

use anyhow::{Context, ensure};

use super::{Runner, Task};
use crate::adapter::Detached;
use crate::base::notifier::pause;
use crate::base::trouble;
use crate::contract::{Checked, timing, undecided};
use crate::driver::Site;
use crate::lab::Lab;
use crate::witness::Port;

#[derive(Clone, Default)]
pub struct Elsewhere {
    pub listen: Option<SocketAddr>,
    /// A host, and a port unless it is the one listened on.
    pub reach: Option<(String, Option<u16>)>,
    pub probe: Option<String>,
    pub delivers: bool,
}

impl Elsewhere {
    /// The witness's port, if any option calls for one.
    pub(super) fn open_port(&self) -> anyhow::Result<Option<Port>> {
        if self.listen.is_none() && self.reach.is_none() && self.probe.is_none() && !self.delivers {
            return Ok(None);
        }
        ensure!(
            crate::base::os::IS_POSIX || !self.delivers,
            "--deliver needs POSIX; install the probe, and name it with --probe"
        );
        let at = self.listen.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
        ensure!(
            self.reach.is_some() || !at.ip().is_unspecified(),
            "--listen {} is every address of this machine; say with --reach which one the commands \
             are to use",
            at.ip()
        );
        let known_as = |bound: SocketAddr| match &self.reach {
            Some((host, port)) => format!("{host}:{}", port.unwrap_or(bound.port())),
            None => bound.to_string(),
        };
        Port::listen(at, known_as).map(Some).with_context(|| format!("cannot --listen on {at}"))
    }
}

/// What a report says of it.
pub(super) fn notes(site: &Site) -> Vec<String> {
    let port = site.port.as_ref().filter(|port| port.last_knock().is_some());
    let how = if site.delivery.is_some() { "delivered to" } else { "installed at" };
    let notes = [
        site.target.far_probe.as_ref().map(|path| format!("the probe is {how} {path}")),
        port.map(|port| format!("probes reach shellproof over TCP, at {}", port.address)),
        (site.target.adapter.detached == Detached::Killed)
            .then(|| "declared `detached: killed`, so a detached process must be gone".into()),
    ];
    notes.into_iter().flatten().collect()
}

impl<'a> Runner<'a> {
    /// Requires that the network still works, if its failure could explain what a trial saw. Then a
    /// probe that has lost its link can say so too. The lab comes back unless that took a new launch.
    pub(super) fn confirm_the_link(
        &self,
        task: Task<'a>,
        lab: Lab<'a>,
        started: Instant,
    ) -> (Checked, Option<Lab<'a>>) {
        let Some(doubt) = lab.last_doubt(started) else { return (Ok(()), Some(lab)) };
        // Or else it goes now, since its server may hold the port.
        let lab = Some(lab).filter(|lab| lab.hears_any_probe_after(doubt));
        let works = match lab {
            Some(_) => Ok(()),
            None => Lab::new(self.site, task.tool, &[]).and_then(|mut it| it.try_the_link()),
        };
        pause(timing::settle_time());
        (trouble::since(started).map_or(works, |cause| Err(undecided(cause))), lab)
    }
}
