//! Reads the few arguments of `exec` that the gateway needs. The server judges the rest.
//!
//! They are read as the server reads them, so that the audit log shows what really runs: some
//! hosts send numbers and arrays as strings, and `null` or `""` for unused fields.

pub mod schema;

use std::time::Duration;

use rmcp::model::JsonObject;
use serde::de::DeserializeOwned;
use serde_json::Value;
use shellproof_common::json::check_values;

use crate::config::{ServerId, suggestion};
use crate::failure::{Failure, Kind};

const EXEC_FIELDS: [&str; 8] =
    ["server_id", "cmd", "args", "cwd", "env", "stdin", "timeout_seconds", "max_output_bytes"];

/// Each part stands alone, so that a refusal is audited with whatever could be read.
pub struct Summary {
    pub server_id: Result<ServerId, Failure>,
    pub argv: Result<Vec<String>, Failure>,
    pub cwd: Result<Option<String>, Failure>,
}

/// A call that is fit to send.
pub struct Exec {
    pub server_id: ServerId,
    pub timeout: Option<Duration>,
    /// As they came, less `server_id`.
    pub arguments: JsonObject,
}

impl Summary {
    pub fn of(arguments: &JsonObject) -> Self {
        Self { server_id: server_id(arguments), argv: argv(arguments), cwd: text(arguments, "cwd") }
    }
}

impl Exec {
    pub fn new(mut arguments: JsonObject, summary: &Summary) -> Result<Self, Failure> {
        refuse_unknown(&arguments, &EXEC_FIELDS)?;
        let server_id = summary.server_id.clone()?;
        if let Some(failure) = summary.argv.as_ref().err().or(summary.cwd.as_ref().err()) {
            return Err(failure.clone());
        }
        let seconds = count(&arguments, "timeout_seconds")?.filter(|seconds| *seconds > 0);
        arguments.remove("server_id");
        Ok(Self { server_id, timeout: seconds.map(Duration::from_secs), arguments })
    }
}

fn refuse_unknown(arguments: &JsonObject, known: &[&str]) -> Result<(), Failure> {
    match arguments.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => {
            Err(invalid(format!("unknown argument {name:.80}; {}", suggestion(name, known))))
        }
        None => Ok(()),
    }
}

fn server_id(arguments: &JsonObject) -> Result<ServerId, Failure> {
    let id = count(arguments, "server_id")?.map(ServerId);
    id.ok_or_else(|| invalid("server_id: required; list_servers shows the ids"))
}

fn argv(arguments: &JsonObject) -> Result<Vec<String>, Failure> {
    let program = text(arguments, "cmd")?.filter(|program| !program.trim().is_empty());
    let program = program.ok_or_else(|| invalid("cmd: required, and must not be empty"))?;
    let rest: Option<Vec<String>> = decode(arguments, "args", "an array of strings")?;
    Ok(std::iter::once(program).chain(rest.unwrap_or_default()).collect())
}

fn text(arguments: &JsonObject, field: &str) -> Result<Option<String>, Failure> {
    match given(arguments, field) {
        None => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.clone())),
        Some(_) => Err(invalid(format!("{field}: expected a string"))),
    }
}

fn count(arguments: &JsonObject, field: &str) -> Result<Option<u64>, Failure> {
    const EXPECTED: &str = "a whole number, zero or more";
    match decode::<f64>(arguments, field, EXPECTED)? {
        Some(number) if number < 0.0 || number.fract() != 0.0 => {
            Err(invalid(format!("{field}: expected {EXPECTED}")))
        }
        number => Ok(number.map(|number| number as u64)),
    }
}

/// A value of a type other than string, given as it is or as JSON inside a string.
fn decode<T: DeserializeOwned>(
    arguments: &JsonObject,
    field: &str,
    expected: &str,
) -> Result<Option<T>, Failure> {
    match given(arguments, field) {
        None => Ok(None),
        Some(Value::String(json)) => {
            check_values(json.as_bytes()).map_err(|limit| invalid(format!("{field}: {limit}")))?;
            serde_json::from_str(json)
        }
        Some(value) => serde::Deserialize::deserialize(value),
    }
    .map_err(|_| invalid(format!("{field}: expected {expected}")))
}

fn given<'a>(arguments: &'a JsonObject, field: &str) -> Option<&'a Value> {
    arguments.get(field).filter(|value| !value.is_null() && *value != "")
}

fn invalid(reason: impl Into<String>) -> Failure {
    Kind::InvalidArgument.because(reason)
}
