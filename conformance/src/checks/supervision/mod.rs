//! What the `restart` and `healthcheck` areas share: services, ports, and the gate.

mod career;
mod checker;
mod gate;
mod port;
mod service;

pub use self::career::{Career, Run, RunEnding};
pub use self::checker::Checker;
pub use self::gate::{Dialling, Gate, supervise_unready};
pub use self::port::Port;
pub use self::service::{Block, Service, supervise, supervise_idly};
use super::prelude::*;
use crate::lab::policy::Policy;

pub const AFTER_SETTING: Need = Need::Setting("before.after");
pub const BUDGET_SETTING: Need = Need::Setting("before.restart.max_attempts");
pub const DELAY_SETTING: Need = Need::Setting("before.restart.delay");
pub const RESET_SETTING: Need = Need::Setting("before.restart.reset_after");
pub const TIMEOUT_SETTING: Need = Need::Setting("before.healthcheck.timeout");

pub fn policy<'a>(lab: &Lab<'a>) -> &'a Policy {
    &lab.target().adapter.supervisor
}

pub fn can_set(lab: &Lab, setting: Need) -> bool {
    matches!(setting, Need::Setting(name) if lab.target().can_set(name))
}

/// A breach may be another policy, so it names the adapter's `keys` that would declare that.
pub fn or_declare<T>(result: Checked<T>, keys: &[&str]) -> Checked<T> {
    const REMARK: &str = "; if that is by design, declare in an adapter: ";
    result.map_err(|mut stop| {
        if let Stop::Breach(breach) = &mut stop {
            for key in keys.iter().map(|key| format!("`supervisor.{key}`")) {
                if !breach.observed.contains(&key) {
                    let joint = if breach.observed.contains(REMARK) { " or " } else { REMARK };
                    breach.observed += &format!("{joint}{key}");
                }
            }
        }
        stop
    })
}
