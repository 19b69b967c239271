//! An open port says nothing of a service that has failed.

use std::collections::BTreeSet;

use super::giving_up::{lines_of_a_success, shapes_of_lines};
use crate::checks::prelude::*;
use crate::checks::supervision::{
    AFTER_SETTING, BUDGET_SETTING, Block, Dialling, Gate, Service, TIMEOUT_SETTING, can_set, policy,
};

pub const NOT_A_STRANGER: Row = Row {
    id: "healthcheck/not-a-stranger",
    level: Should,
    tags: &[Lengthy, Since(3)],
    needs: &[Need::Config, Need::Gate, BUDGET_SETTING, TIMEOUT_SETTING],
    requirement: "A service that has failed is not reported ready because another process holds \
                  its port: nothing that follows it starts, and its success is not logged.",
    why: "The model's queries would go to another project's database.",
    fix: "Count a passed check only while the service runs, or after it has exited 0.",
    check: not_a_stranger,
};

fn not_a_stranger(lab: &mut Lab) -> Checked {
    let has_order = can_set(lab, AFTER_SETTING);
    let mut of_readiness = lines_of_a_success(lab)?;
    if !of_readiness.is_empty() {
        of_readiness = &of_readiness - &lines_of_a_failure(lab)?;
    }
    if of_readiness.is_empty() && !has_order {
        return unmet(
            "it logs nothing when a service is ready, and the config template takes no after",
        );
    }
    let (gate, services) = failed(lab, &Dialling::patient(lab), has_order)?;
    gate.ports[0].open()?;
    pause(Dialling::usual_interval(lab) + timing::about());
    let log = gate.server.stderr();
    let observed = if services[1..].iter().any(|follower| !follower.starts().is_empty()) {
        "a service that follows it started".into()
    } else if !shapes_of_lines(&log).is_disjoint(&of_readiness) {
        format!("it logs what it does for a ready one: {}", quote(&log))
    } else {
        return Ok(());
    };
    // A starved server may find the port open before it hears of the exit.
    Err(Basis::Lateness
        .breach("a failed service is not ready when another opens its port", observed))
}

/// What is logged although no port ever opens.
fn lines_of_a_failure(lab: &mut Lab) -> Checked<BTreeSet<String>> {
    let timeout = policy(lab).durations.nearest(timing::short_timeout());
    let (mut gate, _) = failed(lab, &Dialling::giving_up_after(timeout, lab), false)?;
    // Other rows judge whether it opens.
    let _ = gate.holds_no_longer_than(lab, timeout);
    pause(timing::settle_time());
    Ok(shapes_of_lines(&gate.server.stderr()))
}

/// A server whose first service has spent its budget, with its port closed.
fn failed(lab: &mut Lab, dialling: &Dialling, is_followed: bool) -> Checked<(Gate, Vec<Service>)> {
    let mut services = vec![Service::new(lab, [Exit(1)], Block::giving(2, lab))?];
    let port = dialling.attach_to(&mut services[0])?;
    if is_followed {
        services.push(Service::new(lab, [Hold], None)?);
        Service::follow(&mut services, 1, &[0]);
    }
    let gate = Gate::launch(lab, &services, vec![port])?;
    let spent = services[0].starts_exactly(&gate.server, 2);
    spent.map_err(|stop| stop.unless_failed(&["restart/budget"]))?;
    Ok((gate, services))
}
