//! `before` entries. Go checks none of their values, and takes zero or less for the default.

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::Spanned;
use shellproof_config::values::{Address, CommandText, GoDuration, Url, checked, or_default};
use shellproof_config::{Before, HealthKeys, Healthcheck, Place, Restart};

use super::{Unknown, Warnings, duration};

#[derive(Deserialize)]
pub struct Entry {
    command: Option<String>,
    #[serde(default, deserialize_with = "healthcheck")]
    healthcheck: Option<(Healthcheck, Warnings)>,
    /// With no value it is absent, so the command starts once.
    #[serde(default, deserialize_with = "restart")]
    restart: Option<(Restart, Warnings)>,
    // Ours from here on.
    name: Option<Spanned<String>>,
    after: Option<Vec<Spanned<String>>>,
    #[serde(default)]
    stop_grace: GoDuration,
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
    // Ours from here on.
    http: Option<Url>,
    command: Option<CommandText>,
    #[serde(deserialize_with = "or_default")]
    failures: u64,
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
    // Ours from here on.
    max_delay: GoDuration,
    reset_after: GoDuration,
    #[serde(flatten)]
    unknown: Unknown,
}

impl Entry {
    pub(super) fn convert(self, warnings: &mut Warnings) -> Before {
        warnings.ignore("before.", &self.unknown);
        let (healthcheck, of_healthcheck) = self.healthcheck.unzip();
        let (restart, of_restart) = self.restart.unzip();
        warnings.0.extend(of_healthcheck.into_iter().chain(of_restart).flat_map(|it| it.0));
        Before {
            command: CommandText(self.command.unwrap_or_default()),
            name: self.name,
            after: self.after.unwrap_or_default(),
            healthcheck,
            restart,
            stop_grace: self.stop_grace,
            stays_dead_after_signal: true,
            place: Place::default(),
        }
    }
}

fn healthcheck<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<(Healthcheck, Warnings)>, D::Error> {
    let convert = |Check { tcp, interval, timeout, http, command, failures, unknown }| {
        let mut warnings = Warnings::default();
        warnings.ignore("before.healthcheck.", &unknown);
        let tcp = tcp.or_else(|| (http.is_none() && command.is_none()).then(String::new));
        let tcp = tcp.map(|written| address(written, &mut warnings));
        Ok((HealthKeys { tcp, http, command, interval, timeout, failures }.try_into()?, warnings))
    };
    checked(input, |block: Option<Check>| block.map(convert).transpose())
}

fn restart<'de, D: Deserializer<'de>>(input: D) -> Result<Option<(Restart, Warnings)>, D::Error> {
    let convert = |Policy { max_attempts, delay, max_delay, reset_after, unknown }| {
        let mut warnings = Warnings::default();
        warnings.ignore("before.restart.", &unknown);
        Ok((Restart { max_attempts, delay, max_delay, reset_after }.checked()?, warnings))
    };
    checked(input, |block: Option<Policy>| block.map(convert).transpose())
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
