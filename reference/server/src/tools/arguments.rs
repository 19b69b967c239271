//! Holds a call's arguments to what the system can pass to a command.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use rmcp::model::JsonObject;
use serde_json::Value;
use shellproof_common::arguments::Arguments;
use shellproof_config::{check_variable, parse_duration};

use crate::job::{MAX_INPUT_BYTES, MAX_UNTIL_BYTES, Wait};

/// For `until` alone. Some hosts give up on a call at 60 s.
const UNTIL_LIMIT: Duration = Duration::from_secs(45);
/// Linux's limit on one argument or variable, less its terminating NUL.
const MAX_WORD_BYTES: usize = (128 << 10) - 1;
const MAX_COMMAND_BYTES: usize = 1 << 20;
const MAX_PATH_BYTES: usize = 4095;

/// The arguments of `job`.
pub struct JobRequest {
    /// Without one, the call asks for the list.
    pub id: Option<String>,
    pub input: String,
    pub eof: bool,
    pub stop: bool,
    pub restart: bool,
    pub wait: Wait,
}

impl JobRequest {
    pub fn parse(given: JsonObject) -> anyhow::Result<Self> {
        let given = Arguments(&given);
        given.refuse_unknown(&["id", "input", "eof", "stop", "restart", "wait", "until"])?;
        let request = Self {
            id: given.text("id")?.map(String::from),
            input: input(given, "input")?,
            eof: given.flag("eof")?,
            stop: given.flag("stop")?,
            restart: given.flag("restart")?,
            wait: wait(given, None)?.unwrap_or_default(),
        };
        let waits = !request.wait.limit.is_zero() || request.wait.until.is_some();
        let acts =
            !request.input.is_empty() || request.eof || request.stop || request.restart || waits;
        ensure!(!(request.stop && request.restart), "stop and restart: give one of them");
        ensure!(
            request.id.is_some() || !acts,
            "id: required with input, eof, stop, restart, wait or until; with no argument, job \
             lists the ids"
        );
        Ok(request)
    }
}

/// `wait` and `until` together.
pub fn wait(given: Arguments, default: Option<Duration>) -> anyhow::Result<Option<Wait>> {
    let until = given.text("until")?.map(String::from);
    let length = until.as_ref().map_or(0, String::len);
    ensure!(
        length <= MAX_UNTIL_BYTES,
        "until: {length} bytes is over the limit of {MAX_UNTIL_BYTES}"
    );
    let limit = duration(given, "wait")?.or(default).or(until.as_ref().map(|_| UNTIL_LIMIT));
    Ok(limit.map(|limit| Wait { limit, until }))
}

pub fn path(given: Arguments, field: &str) -> anyhow::Result<Option<String>> {
    let Some(path) = given.text(field)? else { return Ok(None) };
    check_word(field, path, MAX_PATH_BYTES)?;
    Ok(Some(path.into()))
}

pub fn command(given: Arguments, field: &str) -> anyhow::Result<String> {
    let command = given.required_text(field)?;
    check_word(field, command, MAX_WORD_BYTES)?;
    Ok(command.into())
}

pub fn words(given: Arguments, field: &str) -> anyhow::Result<Vec<String>> {
    let words = given.strings(field)?;
    for word in &words {
        check_word(field, word, MAX_WORD_BYTES)?;
    }
    Ok(words)
}

pub fn variables(given: Arguments, field: &str) -> anyhow::Result<BTreeMap<String, String>> {
    let variables: BTreeMap<String, String> =
        given.decode(field, "an object with string values")?.unwrap_or_default();
    for (name, value) in &variables {
        check_word(field, &format!("{name}={value}"), MAX_WORD_BYTES)?;
        check_variable(name, value).map_err(|reason| anyhow!("{field}: {reason}"))?;
    }
    Ok(variables)
}

pub fn input(given: Arguments, field: &str) -> anyhow::Result<String> {
    let text = given.text(field)?.unwrap_or_default();
    let length = text.len();
    ensure!(
        length <= MAX_INPUT_BYTES,
        "{field}: {length} bytes is over the limit of {MAX_INPUT_BYTES}; use a file"
    );
    Ok(text.into())
}

pub fn duration(given: Arguments, field: &str) -> anyhow::Result<Option<Duration>> {
    match given.given(field) {
        None => Ok(None),
        Some(Value::String(text)) => {
            parse_duration(text).map(Some).map_err(|reason| anyhow!("{field}: {reason}"))
        }
        // Zero is the only number that needs no unit.
        Some(zero) if zero == 0 => Ok(Some(Duration::ZERO)),
        Some(_) => bail!("{field}: expected a duration with a unit, such as \"30s\" or \"2m\""),
    }
}

pub fn check_total(argv: &[String], env: &BTreeMap<String, String>) -> anyhow::Result<()> {
    let variables = env.iter().map(|(name, value)| name.len() + value.len() + 2);
    let total: usize = argv.iter().map(|word| word.len() + 1).chain(variables).sum();
    ensure!(
        total <= MAX_COMMAND_BYTES,
        "args and env: {total} bytes together is over the limit of {MAX_COMMAND_BYTES}"
    );
    Ok(())
}

fn check_word(field: &str, word: &str, limit: usize) -> anyhow::Result<()> {
    let length = word.len();
    ensure!(length <= limit, "{field}: {length} bytes is over the limit of {limit}");
    ensure!(!word.contains('\0'), "{field}: must not contain a NUL character");
    Ok(())
}
