//! Reads a call's arguments as hosts really send them, and names the field in every refusal.
//!
//! Some hosts send numbers, arrays and maps as strings, and `null` or `""` for unused fields.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use rmcp::model::JsonObject;
use serde::de::DeserializeOwned;
use serde_json::Value;
use shellproof_common::json::check_values;

use super::{MAX_PATH_BYTES, MAX_WORD_BYTES};
use crate::config::{check_variable, parse_duration, suggestion};

pub struct Arguments(JsonObject);

impl Arguments {
    /// Refuses unknown names: ignoring a `server_id` would run another machine's command here.
    pub fn new(mut arguments: JsonObject, known: &[&str]) -> anyhow::Result<Self> {
        if let Some(name) = arguments.keys().find(|name| !known.contains(&name.as_str())) {
            bail!("unknown argument {name:.80}; {}", suggestion(name, known));
        }
        arguments.retain(|_, value| !value.is_null() && value != "");
        Ok(Self(arguments))
    }

    pub fn text(&mut self, field: &str) -> anyhow::Result<Option<String>> {
        match self.0.remove(field) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => bail!("{field}: expected a string"),
        }
    }

    pub fn path(&mut self, field: &str) -> anyhow::Result<Option<String>> {
        let path = self.text(field)?;
        path.iter().try_for_each(|path| check_word(field, path, MAX_PATH_BYTES))?;
        Ok(path)
    }

    pub fn command(&mut self, field: &str) -> anyhow::Result<String> {
        let command = self.text(field)?.filter(|command| !command.trim().is_empty());
        let command =
            command.with_context(|| format!("{field}: required, and must not be empty"))?;
        check_word(field, &command, MAX_WORD_BYTES)?;
        Ok(command)
    }

    pub fn words(&mut self, field: &str) -> anyhow::Result<Vec<String>> {
        let words: Vec<String> = self.decode(field, "an array of strings")?.unwrap_or_default();
        words.iter().try_for_each(|word| check_word(field, word, MAX_WORD_BYTES))?;
        Ok(words)
    }

    pub fn variables(&mut self, field: &str) -> anyhow::Result<BTreeMap<String, String>> {
        let variables: BTreeMap<String, String> =
            self.decode(field, "an object with string values")?.unwrap_or_default();
        for (name, value) in &variables {
            check_word(field, &format!("{name}={value}"), MAX_WORD_BYTES)?;
            check_variable(name, value).map_err(|reason| anyhow!("{field}: {reason}"))?;
        }
        Ok(variables)
    }

    pub fn count(&mut self, field: &str) -> anyhow::Result<Option<u64>> {
        const EXPECTED: &str = "a whole number, zero or more";
        let number: Option<f64> = self.decode(field, EXPECTED)?;
        ensure!(
            number.is_none_or(|n| n >= 0.0 && n.fract() == 0.0),
            "{field}: expected {EXPECTED}"
        );
        Ok(number.map(|number| number as u64))
    }

    pub fn duration(&mut self, field: &str) -> anyhow::Result<Option<Duration>> {
        match self.0.remove(field) {
            None => Ok(None),
            Some(Value::String(text)) => {
                parse_duration(&text).map(Some).map_err(|reason| anyhow!("{field}: {reason}"))
            }
            // Zero is the only number that needs no unit.
            Some(zero) if zero == 0 => Ok(None),
            Some(_) => bail!("{field}: expected a duration with a unit, such as \"30s\" or \"2m\""),
        }
    }

    /// A value of a type other than string, given as it is or as JSON inside a string.
    fn decode<T: DeserializeOwned>(
        &mut self,
        field: &str,
        expected: &str,
    ) -> anyhow::Result<Option<T>> {
        match self.0.remove(field) {
            None => Ok(None),
            Some(Value::String(json)) => {
                check_values(json.as_bytes()).map_err(|limit| anyhow!("{field}: {limit}"))?;
                serde_json::from_str(&json)
            }
            Some(value) => serde_json::from_value(value),
        }
        .map_err(|_| anyhow!("{field}: expected {expected}"))
    }
}

fn check_word(field: &str, word: &str, limit: usize) -> anyhow::Result<()> {
    let length = word.len();
    ensure!(length <= limit, "{field}: {length} bytes is over the limit of {limit}");
    ensure!(!word.contains('\0'), "{field}: must not contain a NUL character");
    Ok(())
}
