//! Checks single config values while they are parsed, so that an error has its line and key.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use shellproof_common::yaml;

use super::{MAX_BEFORE_COMMANDS, MAX_OUTPUT_BYTES, ToolName, parse_duration};

/// Reads a key with no value, or `null`, as the default.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

pub fn present_even_if_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    block: D,
) -> Result<Option<T>, D::Error> {
    or_default(block).map(Some)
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

/// One that starts with `http://`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Url {
    pub address: Address,
    /// As written, for the `Host` header.
    pub host: String,
    /// The path and the query.
    pub target: String,
}

impl TryFrom<String> for Url {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || {
            let rest = text.strip_prefix("http://")?.split('#').next()?;
            let (host, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            let address = Address::try_from(host.to_owned());
            let address = address.or_else(|_| format!("{host}:80").try_into()).ok()?;
            let target = format!("/{}", target.strip_prefix('/').unwrap_or(target));
            let is_plain = !host.contains('@') && text.bytes().all(|it| it.is_ascii_graphic());
            is_plain.then(|| Self { address, host: host.into(), target })
        };
        // The text is not repeated, since it may hold a password.
        parse().ok_or(
            "expected a URL such as \"http://localhost:8080/health\"; for https or a password, \
             use a command",
        )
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

pub fn paths<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<PathBuf>, D::Error> {
    let path = |text: String| match text.as_str() {
        "" | "null" => Err("a path must not be empty".to_owned()),
        _ => Ok(text.into()),
    };
    checked(input, |texts: Vec<String>| texts.into_iter().map(path).collect())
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

/// With nulls as words, so that `working_dir: ~` can be told from no value.
pub fn parse<T: DeserializeOwned + Default>(text: &str, file: &str) -> anyhow::Result<T> {
    Ok(yaml::parse_with_nulls_as_words::<Option<T>>(text, file)?.unwrap_or_default())
}
