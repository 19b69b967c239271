//! Reads a call's arguments as hosts really send them, and names the field in every refusal.
//!
//! Some hosts send numbers, arrays and maps as strings, and `null` or `""` for unused fields.

use anyhow::{Context, anyhow, bail};
use rmcp::model::JsonObject;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json::check_values;
use crate::suggest::suggestion;

/// Arguments that some hosts add to every call, for their own use.
const ADDED_BY_HOSTS: [&str; 2] = ["wait_for_previous", "toolCallId"];

#[derive(Clone, Copy)]
pub struct Arguments<'a>(pub &'a JsonObject);

impl<'a> Arguments<'a> {
    /// Ignoring a `server_id`, say, would run another machine's command here.
    pub fn refuse_unknown(self, known: &[&str]) -> anyhow::Result<()> {
        let is_unknown = |name: &&str| !known.contains(name) && !ADDED_BY_HOSTS.contains(name);
        match self.0.keys().map(String::as_str).find(is_unknown) {
            Some(name) => bail!("unknown argument {name:.80}; {}", suggestion(name, known)),
            None => Ok(()),
        }
    }

    pub fn given(self, field: &str) -> Option<&'a Value> {
        self.0.get(field).filter(|value| !value.is_null() && *value != "")
    }

    pub fn text(self, field: &str) -> anyhow::Result<Option<&'a str>> {
        match self.given(field) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => bail!("{field}: expected a string"),
        }
    }

    pub fn required_text(self, field: &str) -> anyhow::Result<&'a str> {
        let text = self.text(field)?.filter(|text| !text.trim().is_empty());
        text.with_context(|| format!("{field}: required, and must not be empty"))
    }

    pub fn strings(self, field: &str) -> anyhow::Result<Vec<String>> {
        Ok(self.decode(field, "an array of strings")?.unwrap_or_default())
    }

    pub fn flag(self, field: &str) -> anyhow::Result<bool> {
        Ok(self.decode(field, "true or false")?.unwrap_or_default())
    }

    pub fn count(self, field: &str) -> anyhow::Result<Option<u64>> {
        const EXPECTED: &str = "a whole number, zero or more";
        match self.decode::<f64>(field, EXPECTED)? {
            Some(number) if number < 0.0 || number.fract() != 0.0 => {
                bail!("{field}: expected {EXPECTED}")
            }
            number => Ok(number.map(|number| number as u64)),
        }
    }

    /// A value of a type other than string, given as it is or as JSON inside a string.
    pub fn decode<T: DeserializeOwned>(
        self,
        field: &str,
        expected: &str,
    ) -> anyhow::Result<Option<T>> {
        let decoded = match self.given(field) {
            None => return Ok(None),
            Some(Value::String(json)) => {
                check_values(json.as_bytes()).map_err(|limit| anyhow!("{field}: {limit}"))?;
                serde_json::from_str(json)
            }
            Some(value) => serde::Deserialize::deserialize(value),
        };
        decoded.map_err(|_| anyhow!("{field}: expected {expected}"))
    }
}
