//! `before` entries. Go checks none of their values, and takes zero or less for the default.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Unknown, Warnings, duration};
use crate::config::values::{Address, CommandText, GoDuration, checked};
use crate::config::{Before, Healthcheck, Restart};

#[derive(Deserialize)]
pub struct Entry {
    command: Option<String>,
    healthcheck: Option<Check>,
    /// With no value it is absent, so the command starts once.
    restart: Option<Policy>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Check {
    tcp: Option<String>,
    #[serde(deserialize_with = "span")]
    interval: GoDuration,
    #[serde(deserialize_with = "span")]
    timeout: GoDuration,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Policy {
    #[serde(deserialize_with = "attempts")]
    max_attempts: u64,
    #[serde(deserialize_with = "span")]
    delay: GoDuration,
    #[serde(flatten)]
    unknown: Unknown,
}

impl Entry {
    pub(super) fn convert(self, warnings: &mut Warnings) -> Before {
        warnings.ignore("before.", &self.unknown);
        let healthcheck = self.healthcheck.map(|Check { tcp, interval, timeout, unknown }| {
            warnings.ignore("before.healthcheck.", &unknown);
            Healthcheck { tcp: address(tcp.unwrap_or_default(), warnings), interval, timeout }
        });
        let restart = self.restart.map(|Policy { max_attempts, delay, unknown }| {
            warnings.ignore("before.restart.", &unknown);
            Restart { max_attempts, delay }
        });
        Before { command: CommandText(self.command.unwrap_or_default()), healthcheck, restart }
    }
}

/// Go takes no host for this one, and a service's name for its port.
fn address(written: String, warnings: &mut Warnings) -> Address {
    let (host, port) = written.rsplit_once(':').unwrap_or_default();
    let host = if host.is_empty() { "127.0.0.1" } else { host };
    let port = port.parse().ok().or_else(|| port_of_service(port));
    port.and_then(|port| Address::try_from(format!("{host}:{port}")).ok()).unwrap_or_else(|| {
        warnings.add(format!("healthcheck.tcp: {written:?} is not host:port; calls will wait"));
        Address(written.clone())
    })
}

fn port_of_service(name: &str) -> Option<u16> {
    std::fs::read_to_string("/etc/services").ok()?.lines().find_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        let service = words.next()?;
        let port = words.next()?.strip_suffix("/tcp")?.parse().ok()?;
        words.chain([service]).any(|known| known.eq_ignore_ascii_case(name)).then_some(port)
    })
}

fn span<'de, D: Deserializer<'de>>(input: D) -> Result<GoDuration, D::Error> {
    checked(input, |value: Value| match value.as_str().and_then(|text| text.strip_prefix('-')) {
        Some(magnitude) => duration(magnitude.into()).map(|_| GoDuration::default()),
        None => duration(value),
    })
}

fn attempts<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    checked(input, |value: Value| match value.as_f64() {
        // The cast makes zero of what is below it.
        Some(count) => Ok(count as u64),
        None if value.is_null() => Ok(0),
        None => Err("expected a whole number, in digits and without quotes".into()),
    })
}
