//! The policy that a supervisor declares. Each default is the reference's.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Expression;

#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Whether to look for a tool that runs commands.
    pub command_tool: bool,
    /// Whether a shell reads a supervised command.
    pub shell: bool,
    pub durations: Durations,
    pub restart: Restart,
    pub healthcheck: Healthcheck,
    /// What a server with a template of its own makes use of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<Feature>,
}

/// A key that many supervisors lack.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    After,
    ResetAfter,
    CheckCommand,
    Failures,
}

impl Feature {
    pub fn of_setting(name: &str) -> Option<Self> {
        match name {
            "before.after" => Some(Self::After),
            "before.restart.reset_after" => Some(Self::ResetAfter),
            "before.healthcheck.command" => Some(Self::CheckCommand),
            "before.healthcheck.failures" => Some(Self::Failures),
            _ => None,
        }
    }
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Restart {
    pub budget_counts: Counted,
    pub zero_budget: ZeroBudget,
    /// Without it there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_budget: Option<u16>,
    /// Only an exit this soon after the start is counted, and then whatever its status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quick_exit_seconds: Option<Seconds>,
    pub without_block: WithoutBlock,
    pub after_exit_0: Sequel,
    pub after_signal: Sequel,
    pub default_delay_seconds: Seconds,
    /// The delay grows with each failure, to at most twice the last.
    pub backs_off: bool,
    pub exhausted_wording: Expression,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Healthcheck {
    /// Empty for a server that has no healthchecks.
    pub readiness: Vec<Readiness>,
    pub default_interval_seconds: Seconds,
    pub default_timeout_seconds: Seconds,
    pub zero_is_default: bool,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Durations {
    /// `250ms`, `1m30s`.
    Go,
    /// `250ms`, `90s`.
    OneUnit,
    Milliseconds,
    Seconds,
    WholeSeconds,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Counted {
    Starts,
    Restarts,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ZeroBudget {
    Forever,
    Once,
    Default,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WithoutBlock {
    Once,
    /// As with an empty block.
    Defaults,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Sequel {
    Stop,
    Restart,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Readiness {
    Tcp,
    Http,
}

/// A time that a check may have to wait out.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Seconds(pub Duration);

impl Default for Policy {
    fn default() -> Self {
        Self {
            command_tool: true,
            shell: true,
            durations: Durations::Go,
            restart: Restart::default(),
            healthcheck: Healthcheck::default(),
            features: Vec::new(),
        }
    }
}

impl Default for Restart {
    fn default() -> Self {
        Self {
            budget_counts: Counted::Starts,
            zero_budget: ZeroBudget::Forever,
            default_budget: None,
            quick_exit_seconds: None,
            without_block: WithoutBlock::Once,
            after_exit_0: Sequel::Stop,
            after_signal: Sequel::Stop,
            default_delay_seconds: Seconds(Duration::from_secs(5)),
            backs_off: false,
            exhausted_wording: Expression(crate::base::regex!("restart budget exhausted").clone()),
        }
    }
}

impl Default for Healthcheck {
    fn default() -> Self {
        Self {
            readiness: vec![Readiness::Tcp],
            default_interval_seconds: Seconds(Duration::from_secs(1)),
            default_timeout_seconds: Seconds(Duration::from_secs(30)),
            zero_is_default: true,
        }
    }
}

impl Restart {
    /// How often a command that always fails is started. `None` is for ever.
    pub fn starts_with(&self, budget: Option<usize>) -> Option<usize> {
        let default = self.default_budget.map(usize::from);
        let budget = match (budget, self.zero_budget) {
            (Some(0), ZeroBudget::Forever) => None,
            (Some(0), ZeroBudget::Default) | (None, _) => default,
            (given, _) => given,
        };
        budget.map(|budget| (budget + self.uncounted_starts()).max(1))
    }

    /// The budget that gives two or more `starts`.
    pub fn budget_for(&self, starts: usize) -> usize {
        starts - self.uncounted_starts()
    }

    fn uncounted_starts(&self) -> usize {
        usize::from(self.budget_counts == Counted::Restarts)
    }
}

impl Durations {
    /// The shortest that can be written and is at least `wanted`.
    pub fn nearest(self, wanted: Duration) -> Duration {
        let step = if self == Self::WholeSeconds { 1000 } else { 1 };
        let milliseconds = wanted.as_micros().div_ceil(1000) as u64;
        Duration::from_millis(milliseconds.next_multiple_of(step))
    }

    pub fn express(self, length: Duration) -> Value {
        let milliseconds = self.nearest(length).as_millis() as u64;
        match self {
            Self::Go if milliseconds == 0 => "0".into(),
            Self::Go | Self::OneUnit => format!("{milliseconds}ms").into(),
            Self::Milliseconds => milliseconds.into(),
            _ if milliseconds.is_multiple_of(1000) => (milliseconds / 1000).into(),
            _ => (milliseconds as f64 / 1000.0).into(),
        }
    }
}

impl Readiness {
    /// A healthcheck's key and value for `host:port`.
    pub fn entry(self, address: &str) -> (&'static str, String) {
        match self {
            Self::Tcp => ("tcp", address.into()),
            Self::Http => ("http", format!("http://{address}/ready")),
        }
    }
}

impl TryFrom<f64> for Seconds {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, String> {
        const LONGEST: f64 = 300.0;
        if !(0.0..=LONGEST).contains(&seconds) {
            return Err(format!("{seconds} is not between 0 and {LONGEST} seconds"));
        }
        Ok(Self(Duration::from_secs_f64(seconds)))
    }
}

impl From<Seconds> for f64 {
    fn from(seconds: Seconds) -> Self {
        seconds.0.as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn budgets_of_three_and_zero_give_what_three_supervisors_do() {
        let starts = |declared| {
            let restart: Restart = serde_json::from_value(declared).unwrap();
            [3, 0].map(|budget| restart.starts_with(Some(budget)))
        };
        assert_eq!(starts(json!({})), [Some(3), None]);
        let supervisord = json!({"budget_counts": "restarts", "zero_budget": "once"});
        assert_eq!(starts(supervisord), [Some(4), Some(1)]);
        let pm2 = json!({"zero_budget": "default", "default_budget": 16});
        assert_eq!(starts(pm2), [Some(3), Some(16)]);
    }

    #[test]
    fn a_duration_is_rounded_up_to_what_can_be_written() {
        use Durations::*;
        let written = [Go, OneUnit, Milliseconds, Seconds, WholeSeconds]
            .map(|syntax| syntax.express(Duration::from_millis(1250)));
        assert_eq!(json!(written), json!(["1250ms", "1250ms", 1250, 1.25, 2]));
    }
}
