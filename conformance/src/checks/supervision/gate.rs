//! Watches whether tool calls get past a server's healthchecks.

use super::{Port, Service, can_set, or_declare, policy};
use crate::base::clock::poll_interval;
use crate::base::interrupt::interrupted;
use crate::checks::prelude::*;
use crate::lab::policy::Readiness;
use crate::lab::{OwnServer, Sent};

/// A healthcheck, less its address. What is `None` is left to the server.
#[derive(Clone)]
pub struct Dialling {
    pub readiness: Readiness,
    pub interval: Option<Value>,
    pub timeout: Option<Value>,
}

impl Dialling {
    pub fn by_default(lab: &Lab) -> Self {
        let declared = policy(lab).healthcheck.readiness.first();
        Self { readiness: *declared.unwrap_or(&Readiness::Tcp), interval: None, timeout: None }
    }

    /// It dials often, and never gives up.
    pub fn patient(lab: &Lab) -> Self {
        Self::giving_up_after(timing::long_timeout(), lab)
    }

    pub fn giving_up_after(timeout: Duration, lab: &Lab) -> Self {
        let written = |length| Some(policy(lab).durations.express(length));
        Self {
            interval: written(Self::usual_interval(lab)),
            timeout: written(timeout),
            ..Self::by_default(lab)
        }
    }

    /// The shortest interval that the checks can get.
    pub fn usual_interval(lab: &Lab) -> Duration {
        if can_set(lab, Need::Setting("before.healthcheck.interval")) {
            policy(lab).durations.nearest(timing::health_interval())
        } else {
            policy(lab).healthcheck.default_interval_seconds.0
        }
    }

    /// A command that holds, and the closed port that it is checked by.
    pub fn service(&self, lab: &mut Lab) -> Checked<(Service, Port)> {
        let mut service = Service::new(lab, [Hold], None)?;
        let port = self.attach_to(&mut service)?;
        Ok((service, port))
    }

    pub fn attach_to(&self, service: &mut Service) -> Checked<Port> {
        let port = Port::closed(self.readiness)?;
        let (kind, address) = port.entry();
        let settings = [
            (kind, Some(address.into())),
            ("interval", self.interval.clone()),
            ("timeout", self.timeout.clone()),
        ];
        service.command.entry["healthcheck"] =
            settings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        Ok(port)
    }
}

/// A tool call that waits on a server's healthchecks.
///
/// A server may hold back the call, or the handshake too; both count as a shut gate.
pub struct Gate {
    pub ports: Vec<Port>,
    pub server: OwnServer,
    /// The leader of the first `before` command.
    pub leader: Option<Probe>,
    /// The healthchecks began no sooner than `launched`, and about when the command did.
    launched: Instant,
    pub began: Instant,
    knock: Option<Sent>,
}

impl Gate {
    /// One command and one closed port for each of `healthchecks`.
    pub fn shut(lab: &mut Lab, healthchecks: &[Dialling]) -> Checked<Self> {
        let services = healthchecks.iter().map(|healthcheck| healthcheck.service(lab));
        let (services, ports): (Vec<_>, _) = services.collect::<Checked<_>>()?;
        Self::launch(lab, &services, ports)
    }

    /// Waits until the server has started the first command, or with none, until it has opened.
    pub fn launch(lab: &mut Lab, services: &[Service], ports: Vec<Port>) -> Checked<Self> {
        let commands: Vec<_> = services.iter().map(|service| &service.command).collect();
        let server = lab.launch_supervising(&commands)?;
        let launched = server.launched_at().unwrap_or_else(Instant::now);
        let mut gate = Self { ports, server, leader: None, launched, began: launched, knock: None };
        let first = services.first();
        let has_begun = |gate: &Self| match first {
            Some(service) => !service.starts().is_empty(),
            None => gate.knock.is_some(),
        };
        while !has_begun(&gate) && launched.elapsed() < timing::startup() && !interrupted() {
            match gate.passed_within(lab, poll_interval()) {
                Ok(None) => {}
                Ok(Some(_)) => break,
                Err(stop) if gate.server.exit_status().is_some() => {
                    let refused = breach("the server takes its healthchecks and serves", stop)
                        .of_kind(Kind::ServerDied);
                    return or_declare(Err(refused), &["durations", "healthcheck.readiness"]);
                }
                Err(stop) => return Err(stop),
            }
        }
        gate.leader = first.map(|service| service.start(&gate.server, 1)).transpose()?;
        gate.began = gate.leader.as_ref().map_or_else(Instant::now, |leader| leader.started);
        Ok(gate)
    }

    /// When the tool's command started, if it does within `limit`.
    fn passed_within(&mut self, lab: &mut Lab, limit: Duration) -> Checked<Option<Instant>> {
        let deadline = Instant::now() + limit;
        if self.knock.is_none() && lab.try_to_open(limit)? {
            self.knock = Some(lab.send(Call::new([]))?);
        }
        let Some(knock) = &self.knock else { return Ok(None) };
        knock.await_leader(deadline.saturating_duration_since(Instant::now()));
        match knock.leader() {
            None if knock.has_answered() => {
                Err(breach("the call waits at the gate", knock.finish()?))
            }
            leader => Ok(leader.map(|leader| leader.started)),
        }
    }

    pub fn stays_shut(&mut self, lab: &mut Lab, watch: Duration, when: &str) -> Checked {
        require(
            self.passed_within(lab, watch)?.is_none(),
            format!("no tool command runs {when}"),
            "one ran",
        )
    }

    /// Requires that the command runs within `bound` of now, which is just after `event`.
    pub fn opens_within(&mut self, lab: &mut Lab, bound: Duration, event: &str) -> Checked {
        let late = || {
            Basis::Lateness
                .breach(format!("a tool command runs within {bound:?} of {event}"), "none by then")
        };
        self.passed_within(lab, bound)?.map(drop).ok_or_else(late)
    }

    /// Opens a port, and requires that the command runs promptly, or at the next dial.
    pub fn opens_with_port(&mut self, lab: &mut Lab, index: usize) -> Checked {
        self.ports[index].open()?;
        let bound = timing::promptly().max(Dialling::usual_interval(lab) + timing::about());
        let event =
            if self.ports.len() > 1 { "the last port's opening" } else { "the port's opening" };
        or_declare(self.opens_within(lab, bound, event), &["healthcheck.readiness", "durations"])
    }

    /// Requires that the command has run promptly after `timeout`, and says how long after the
    /// launch it did.
    pub fn holds_no_longer_than(&mut self, lab: &mut Lab, timeout: Duration) -> Checked<Duration> {
        let limit =
            (self.began + timeout + timing::promptly()).saturating_duration_since(Instant::now());
        let late = || {
            let observed = format!("none {:?} later", timing::promptly());
            Basis::Lateness.breach(runs_after(timeout), observed)
        };
        Ok(self.passed_within(lab, limit)?.ok_or_else(late)? - self.launched)
    }

    /// Requires that the command runs once `timeout` has passed, and no sooner.
    pub fn gives_up_after(&mut self, lab: &mut Lab, timeout: Duration) -> Checked {
        let waited = self.holds_no_longer_than(lab, timeout)?;
        require(
            waited + timing::ROUNDING >= timeout,
            runs_after(timeout),
            format!("one ran {waited:.1?} after the launch"),
        )
    }
}

/// As `supervise`, but it waits for no handshake, which a server may hold back at its gate.
pub fn supervise_unready(lab: &mut Lab, services: &[Service]) -> Checked<OwnServer> {
    if lab.tool().runs_commands() {
        return Ok(Gate::launch(lab, services, Vec::new())?.server);
    }
    lab.launch_supervising(&Vec::from_iter(services.iter().map(|service| &service.command)))
}

fn runs_after(timeout: Duration) -> String {
    format!("a tool command runs when the timeout of {timeout:?} has passed")
}
