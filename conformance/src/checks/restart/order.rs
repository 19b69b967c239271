//! A service waits for those that it follows.

use crate::checks::prelude::*;
use crate::checks::supervision::{AFTER_SETTING, Dialling, Service, supervise_unready};

pub const IN_ORDER: Row = Row {
    id: "restart/in-order",
    level: Must,
    tags: &[Since(3)],
    needs: &[Need::Config, AFTER_SETTING, Need::Setting("before.healthcheck")],
    requirement: "A service starts only once those that it follows are ready.",
    why: "An app that starts before its database spends its budget on that.",
    fix: "Before a start, wait until the healthcheck of every service in `after` has passed.",
    check: in_order,
};

fn in_order(lab: &mut Lab) -> Checked {
    for [sooner, later] in [[0, 1], [1, 0]] {
        let (first, first_port) = Dialling::patient(lab).service(lab)?;
        let (last, last_port) = Dialling::patient(lab).service(lab)?;
        let ports = [first_port, last_port];
        // Between them, so that the order in the file proves nothing.
        let mut services = [first, Service::new(lab, [Hold], None)?, last];
        Service::follow(&mut services, 1, &[0, 2]);
        let server = supervise_unready(lab, &services)?;
        let [_, follower, last] = &services;
        last.start(&server, 1)?;
        ports[sooner].open()?;
        let watch = Dialling::usual_interval(lab) + timing::about();
        require(
            !lab.notifier().holds_within(watch, || !follower.starts().is_empty()),
            "a service does not start while one of the two that it follows is not ready",
            "it started",
        )?;
        ports[later].open()?;
        let started = follower.start(&server, 1);
        started.map_err(|stop| stop.expecting("it starts once those that it follows are ready"))?;
    }
    Ok(())
}
