//! Checks single config values while they are parsed, so that an error has its line and key.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{MAX_BEFORE_COMMANDS, MAX_OUTPUT_BYTES, ToolName, parse_duration};

/// Reads a key with no value, or `null`, as the default.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

pub fn checked<'de, D: Deserializer<'de>, Raw: Deserialize<'de> + Default, T>(
    input: D,
    check: impl FnOnce(Raw) -> Result<T, String>,
) -> Result<T, D::Error> {
    check(or_default(input)?).map_err(D::Error::custom)
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct GoDuration(pub Duration);

impl GoDuration {
    pub fn given(self) -> Option<Duration> {
        (!self.0.is_zero()).then_some(self.0)
    }

    pub fn or(self, default: Duration) -> Duration {
        self.given().unwrap_or(default)
    }
}

impl TryFrom<Value> for GoDuration {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Null => Ok(Self::default()),
            Value::String(text) => parse_duration(&text).map(Self),
            Value::Number(number) => Err(format!("{number} has no unit; write \"{number}s\"")),
            _ => Err("expected a duration, such as \"30s\"".into()),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub String);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (host, port) = text.rsplit_once(':').unwrap_or_default();
        let is_name = !host.is_empty() && !host.contains([':', '/', ' ', '[']);
        let has_host = is_name || text.parse::<std::net::SocketAddr>().is_ok();
        if has_host && port.parse::<std::num::NonZeroU16>().is_ok() {
            return Ok(Self(text));
        }
        Err(format!("{text:?} is not host:port, such as \"localhost:5432\" or \"[::1]:5432\""))
    }
}

pub fn check_variable(name: &str, value: &str) -> Result<(), String> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return Err(format!("{name:?} is not a variable name"));
    }
    if value.contains('\0') {
        return Err(format!("{name} must not contain a NUL character"));
    }
    Ok(())
}

pub fn variables<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let variable = |(name, value): (String, Option<String>)| {
        let value = value.unwrap_or_default();
        check_variable(&name, &value).map(|()| (name, value))
    };
    checked(input, |raw: BTreeMap<String, Option<String>>| raw.into_iter().map(variable).collect())
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct CommandText(pub String);

impl TryFrom<String> for CommandText {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // A bare `null` arrives as that word.
        if matches!(text.trim(), "" | "null") || text.contains('\0') {
            return Err("must not be empty or contain a NUL character");
        }
        Ok(Self(text))
    }
}

/// To YAML a bare `~` is null, but whoever writes it here means the home directory.
pub fn directory<'de, D: Deserializer<'de>>(input: D) -> Result<Option<PathBuf>, D::Error> {
    let text = String::deserialize(input)?;
    Ok((!matches!(text.as_str(), "" | "null")).then(|| text.into()))
}

pub fn output_bytes<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    checked(input, |bytes: usize| match bytes {
        0..=MAX_OUTPUT_BYTES => Ok(bytes),
        _ => Err(format!("{bytes} is over the limit of {MAX_OUTPUT_BYTES}")),
    })
}

pub fn tools<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<ToolName>>, D::Error> {
    checked(input, |tools: Option<Vec<ToolName>>| {
        let Some(tools) = tools else { return Ok(None) };
        let is_repeated = |index| tools[..index].contains(&tools[index]);
        if tools.is_empty() || (0..tools.len()).any(is_repeated) {
            return Err("list one or more of exec, run_command and job, once each".into());
        }
        if tools.contains(&ToolName::Job) && !tools.contains(&ToolName::RunCommand) {
            return Err("job needs run_command, which starts the jobs".into());
        }
        Ok(Some(tools))
    })
}

pub fn before<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<Vec<T>, D::Error> {
    checked(input, |commands: Vec<T>| match commands.len() {
        0..=MAX_BEFORE_COMMANDS => Ok(commands),
        count => Err(format!("{count} commands is over the limit of {MAX_BEFORE_COMMANDS}")),
    })
}
