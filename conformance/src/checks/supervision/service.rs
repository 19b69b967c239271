//! A supervised probe, and the starts that the declared policy gives it.

use super::{DELAY_SETTING, can_set, or_declare, policy};
use crate::checks::prelude::*;
use crate::lab::policy::{WithoutBlock, ZeroBudget};
use crate::lab::{OwnServer, Supervised};

/// More restarts than any usual default allows.
const MANY_STARTS: usize = 25;

/// A `restart` block. What is `None` is left to the server.
#[derive(Clone, Copy, Default)]
pub struct Block {
    pub budget: Option<usize>,
    pub delay: Option<Duration>,
}

impl Block {
    pub fn quick(budget: impl Into<Option<usize>>) -> Self {
        Self { budget: budget.into(), delay: Some(timing::restart_delay()) }
    }

    pub fn giving(starts: usize, lab: &Lab) -> Self {
        Self::quick(policy(lab).restart.budget_for(starts))
    }

    /// For a check in which the budget must not be what ends the restarts.
    pub fn ample(lab: &Lab) -> Self {
        match policy(lab).restart.zero_budget {
            ZeroBudget::Forever => Self::quick(0),
            _ => Self::giving(MANY_STARTS, lab),
        }
    }
}

pub struct Service {
    pub command: Supervised,
    /// If it always fails at once. `None` is for ever.
    pub starts_allowed: Option<usize>,
    /// Before its second start.
    pub delay: Duration,
    backs_off: bool,
    counts_only_quick_exits: bool,
}

impl Service {
    pub fn new(
        lab: &mut Lab,
        steps: impl IntoIterator<Item = Step>,
        block: impl Into<Option<Block>>,
    ) -> Checked<Self> {
        let durations = policy(lab).durations;
        let restart = &policy(lab).restart;
        let block = block.into();
        let Block { budget, delay } = block.unwrap_or_default();
        let delay = delay.filter(|_| can_set(lab, DELAY_SETTING)).map(|it| durations.nearest(it));
        let settings = [
            budget.map(|budget| ("max_attempts", budget.into())),
            delay.map(|delay| ("delay", durations.express(delay))),
        ];
        let entry = match block {
            Some(_) => json!({"restart": settings.into_iter().flatten().collect::<Value>()}),
            None => json!({}),
        };
        let script = lab.script(&Vec::from_iter(steps))?;
        let starts_once = block.is_none() && restart.without_block == WithoutBlock::Once;
        Ok(Self {
            command: Supervised { script, entry, replaces_shell: false },
            starts_allowed: if starts_once { Some(1) } else { restart.starts_with(budget) },
            delay: delay.unwrap_or(restart.default_delay_seconds.0),
            backs_off: restart.backs_off,
            counts_only_quick_exits: restart.quick_exit_seconds.is_some(),
        })
    }

    /// Names them all as a text template does, and has one follow others. Each is an index.
    pub fn follow(services: &mut [Self], follower: usize, predecessors: &[usize]) {
        let name = |index: &usize| format!("service{}", index + 1);
        for (index, service) in services.iter_mut().enumerate() {
            service.command.entry["name"] = name(&index).into();
        }
        services[follower].command.entry["after"] = predecessors.iter().map(name).collect();
    }

    pub fn starts(&self) -> Tree {
        self.command.script.named(LEADER)
    }

    /// How many starts a check can wait for.
    pub fn starts_in_reach(&self) -> usize {
        const MOST_WITH_BACKOFF: usize = 4;
        let most = if self.backs_off { MOST_WITH_BACKOFF } else { MANY_STARTS };
        let delays = timing::restarting().div_duration_f64(self.delay.max(timing::ROUNDING));
        (delays as usize + 1).clamp(2, most)
    }

    /// Waits for start number `attempt`, counted from 1.
    pub fn start(&self, server: &OwnServer, attempt: usize) -> Checked<Probe> {
        for next in 1..=attempt {
            let is_settled = || self.starts().len() >= next || server.exit_status().is_some();
            let limit =
                timing::patience() + if next > 1 { self.next_delay() } else { Duration::ZERO };
            if !self.command.script.notifier().holds_within(limit, is_settled) {
                break;
            }
        }
        let starts = self.starts();
        if let Some(leader) = starts.get(attempt - 1) {
            return Ok(leader.clone());
        }
        let expected = format!("start {attempt} of {self}");
        let observed = format!("{} starts", starts.len());
        let missing = Err(match server.exit_status() {
            Some(status) => breach(expected, format!("{observed}; the server ended ({status})"))
                .of_kind(Kind::ServerDied),
            None => Basis::Silence.breach(expected, observed),
        });
        if starts.is_empty() { or_declare(missing, &["durations", "shell"]) } else { missing }
    }

    /// Requires `count` starts, and no more in the time that another would take.
    pub fn starts_exactly(&self, server: &OwnServer, count: usize) -> Checked {
        self.start(server, count)?.ends_within(timing::patience());
        let delay = self.next_delay();
        let slack = if delay < timing::settle_time() {
            timing::settle_time() * 2
        } else {
            timing::promptly()
        };
        self.starts_no_more(count, delay + slack)
    }

    pub fn starts_no_more(&self, count: usize, watch: Duration) -> Checked {
        if !self.command.script.notifier().holds_within(watch, || self.starts().len() > count) {
            return Ok(());
        }
        // Under load, an attempt may last too long to be counted.
        let basis = if self.counts_only_quick_exits { Basis::Lateness } else { Basis::Fact };
        let observed = format!("{} or more", self.starts().len());
        Err(basis.breach(format!("{count} starts of {self}"), observed))
    }

    /// For a command that fails at once: the starts that it is allowed, as far as they are in reach.
    pub fn spends_its_budget(&self, server: &OwnServer) -> Checked {
        let reach = self.starts_in_reach();
        match self.starts_allowed.filter(|allowed| *allowed <= reach) {
            Some(allowed) => self.starts_exactly(server, allowed),
            None => self.start(server, reach).map(drop),
        }
    }

    /// At the most.
    fn next_delay(&self) -> Duration {
        if !self.backs_off {
            return self.delay;
        }
        let starts = self.starts();
        let gaps = starts.windows(2).filter_map(|pair| Some(pair[1].started - pair[0].ended()?));
        gaps.max().map_or(self.delay, |longest| self.delay.max(longest * 2))
    }
}

impl std::fmt::Display for Service {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.command.entry.get("restart") {
            Some(block) => write!(f, "restart: {block}"),
            None => f.write_str("a command with no restart block"),
        }
    }
}

/// Launches and opens a new server with these `before` commands.
pub fn supervise(lab: &mut Lab, services: &[&Service]) -> Checked<OwnServer> {
    launch(lab, services, Duration::ZERO)
}

/// As `supervise`, and no call is in flight. A server that never answers has rows of its own.
pub fn supervise_idly(lab: &mut Lab, services: &[&Service]) -> Checked<OwnServer> {
    let server = launch(lab, services, timing::timeout_grace())?;
    pause(timing::short_pause());
    Ok(server)
}

fn launch(lab: &mut Lab, services: &[&Service], wait_for_reply: Duration) -> Checked<OwnServer> {
    let commands: Vec<_> = services.iter().map(|service| &service.command).collect();
    let server = lab.launch_supervising(&commands)?;
    let opened = if lab.tool().runs_commands() {
        // For a gateway, which starts the configured server on first use.
        lab.send(Call::new([])).map(|sent| _ = sent.answers_within(wait_for_reply))
    } else {
        lab.server().map(drop)
    };
    match opened {
        // The same launch opened without them, so the commands are what ended it.
        Err(stop) if server.exit_status().is_some() => {
            let expected = "the server runs its `before` commands and serves";
            or_declare(Err(breach(expected, stop).of_kind(Kind::ServerDied)), &["durations"])
        }
        opened => opened.map(|()| server),
    }
}
