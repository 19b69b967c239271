//! An entry of `before`: a command, and the policy that keeps it running.

use std::time::Duration;

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::values::{Address, CommandText, GoDuration, Url, or_default};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Before {
    pub command: CommandText,
    #[serde(default)]
    pub name: Option<Spanned<String>>,
    #[serde(default, deserialize_with = "or_default")]
    pub after: Vec<Spanned<String>>,
    #[serde(default)]
    pub healthcheck: Option<Healthcheck>,
    #[serde(default, deserialize_with = "restart")]
    pub restart: Option<Restart>,
    #[serde(default)]
    pub stop_grace: GoDuration,
    /// Go takes a death by a signal for somebody's wish.
    #[serde(skip)]
    pub stays_dead_after_signal: bool,
    #[serde(skip)]
    pub place: Place,
}

/// Where a service stands among the others, once `name` and `after` are resolved.
#[derive(Clone, Default)]
pub struct Place {
    pub id: String,
    /// The indices of those that it follows.
    pub predecessors: Vec<usize>,
    /// The longest chain of those that follow it. Lower stages stop first.
    pub stage: u32,
}

impl Before {
    pub fn stop_grace(&self) -> Duration {
        self.stop_grace.or(Duration::from_secs(10))
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Restart {
    /// Starts in all; zero is no limit.
    #[serde(deserialize_with = "or_default")]
    pub max_attempts: u64,
    pub delay: GoDuration,
    pub max_delay: GoDuration,
    pub reset_after: GoDuration,
}

impl Restart {
    pub fn delay(&self) -> Duration {
        self.delay.or(Duration::from_secs(5))
    }

    pub fn max_delay(&self) -> Duration {
        self.max_delay.or(self.delay())
    }

    pub fn allows_a_restart(&self) -> bool {
        self.max_attempts != 1 || self.reset_after.given().is_some()
    }

    pub fn checked(self) -> Result<Self, String> {
        let (first, longest) = (self.delay(), self.max_delay());
        if longest < first {
            return Err(format!("max_delay: {longest:?} is shorter than delay, {first:?}"));
        }
        Ok(self)
    }
}

/// A bare `restart:` means "for ever", where leaving it out means "once".
fn restart<'de, D: serde::Deserializer<'de>>(block: D) -> Result<Option<Restart>, D::Error> {
    super::values::checked(block, Restart::checked).map(Some)
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "HealthKeys")]
pub struct Healthcheck {
    pub test: Test,
    pub interval: Duration,
    pub timeout: Duration,
    /// With a count, checks go on after the service is ready.
    pub failures: Option<u64>,
}

#[derive(Clone)]
pub enum Test {
    Tcp(Address),
    Http(Url),
    Command(CommandText),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HealthKeys {
    pub tcp: Option<Address>,
    pub http: Option<Url>,
    pub command: Option<CommandText>,
    pub interval: GoDuration,
    pub timeout: GoDuration,
    #[serde(deserialize_with = "or_default")]
    pub failures: u64,
}

impl TryFrom<HealthKeys> for Healthcheck {
    type Error = &'static str;

    fn try_from(keys: HealthKeys) -> Result<Self, Self::Error> {
        let test = match (keys.tcp, keys.http, keys.command) {
            (Some(address), None, None) => Test::Tcp(address),
            (None, Some(url), None) => Test::Http(url),
            (None, None, Some(command)) => Test::Command(command),
            _ => return Err("give exactly one of tcp, http and command"),
        };
        Ok(Self {
            test,
            interval: keys.interval.or(Duration::from_secs(1)),
            timeout: keys.timeout.or(Duration::from_secs(30)),
            failures: Some(keys.failures).filter(|count| *count > 0),
        })
    }
}

impl Healthcheck {
    /// Where an attempt has work to do, or can cost a service its life, a short interval must not
    /// make it fail.
    pub fn attempt_limit(&self) -> Duration {
        let only_dials = matches!(self.test, Test::Tcp(_)) && self.failures.is_none();
        if only_dials { self.interval } else { self.interval.max(Duration::from_secs(1)) }
    }

    /// `host:port`, unless a command checks.
    pub fn address(&self) -> Option<&str> {
        match &self.test {
            Test::Tcp(address) | Test::Http(Url { address, .. }) => Some(&address.0),
            Test::Command(_) => None,
        }
    }
}
