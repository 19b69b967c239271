//! What a lab does besides, where commands do not share the harness's folder.

use std::rc::Rc;
use std::time::Instant;

use super::{Call, Lab};
use crate::base::notifier::poll;
use crate::contract::{Checked, timing, undecided};
use crate::driver::{Delivered, Site};

impl<'a> Lab<'a> {
    /// For inference, which says what would help where the probe is not heard.
    pub fn site(&self) -> &'a Site {
        self.site
    }

    /// The installed or delivered probe, unless the check has removed its own to have none.
    pub(super) fn far_probe(&self) -> Option<String> {
        self.target().far_probe.clone().filter(|_| self.folder().probe().exists())
    }

    /// With `--deliver`, once for each launch. `may_type` says that the tool may feed a terminal.
    pub fn deliver_probe(&mut self, may_type: bool) -> Checked<Delivered> {
        let Some(delivery) = &self.site.delivery else { return Ok(Delivered::Runs) };
        if self.served_by_delivery.ptr_eq(&Rc::downgrade(self.launcher.open()?)) {
            return Ok(Delivered::Runs);
        }
        let proof = self.witness.save(self.launcher.folder(), &[])?;
        let delivered = delivery.make(&mut self.launcher, &self.driver, &proof, may_type)?;
        if let Delivered::Runs = delivered {
            self.served_by_delivery = Rc::downgrade(self.launcher.open()?);
        }
        Ok(delivered)
    }

    pub(super) fn require_probe(&mut self) -> Checked {
        let types = self.tool().terminal.is_some() || self.tool().arguments.needs_newline;
        match self.deliver_probe(types)? {
            Delivered::Runs => Ok(()),
            // The server fails a plain call for no reason, and the check's own will show that.
            Delivered::DoesNotRun(said)
                if said.parts.is_error && said.refusal.is_none() && !said.timed_out =>
            {
                Ok(())
            }
            Delivered::DoesNotRun(said) => Err(undecided(format!(
                "the probe was not delivered, or did not run: {said}\nhint: install it where the \
                 commands run, and name it with --probe PATH"
            ))),
        }
    }

    /// Requires that no open TCP link is dead.
    pub fn call_the_roll(&self) -> Checked {
        self.witness.call_the_roll()
    }

    /// The latest moment since `began` at which a lost link could have passed for the server's doing.
    pub fn last_doubt(&self, began: Instant) -> Option<Instant> {
        self.site.port.as_ref()?.last_knock()?;
        self.witness.last_doubt(began)
    }

    /// Whether a probe, of this check or another, gets through after `moment`.
    pub fn hears_any_probe_after(&self, moment: Instant) -> bool {
        let last_knock = || self.site.port.as_ref()?.last_knock();
        poll(timing::settle_time(), || last_knock() > Some(moment))
    }

    /// Requires that a new probe gets through.
    pub fn try_the_link(&mut self) -> Checked {
        let started = self.send(Call::new([])).and_then(|sent| sent.started());
        started.map(drop).map_err(|stop| {
            undecided(format!(
                "the probe's TCP link to shellproof may have been lost, since {stop}"
            ))
        })
    }
}
