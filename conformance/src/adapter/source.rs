//! Where in a result a value stands, written as `kind:place`.

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Parts;

#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "String", into = "String")]
pub enum Source {
    /// A JSON pointer into `structuredContent`.
    Structured(String),
    /// A JSON pointer into JSON, or a Python dict, in the text.
    Json(String),
    /// The content block with this `name`.
    Block(String),
    /// All of the text.
    Text,
    /// The first group of a regular expression over the text.
    Expression(Expression),
}

impl Source {
    /// Prose may trim the output; data may not.
    pub fn is_data(&self) -> bool {
        matches!(self, Self::Structured(_) | Self::Json(_))
    }

    pub fn read(&self, parts: &Parts) -> Option<Value> {
        let value = match self {
            Self::Structured(pointer) => parts.structured.as_ref()?.pointer(pointer)?.clone(),
            Self::Json(pointer) => parts.embedded()?.pointer(pointer)?.clone(),
            Self::Block(name) => parts.block(name)?.into(),
            Self::Text => parts.text.as_str().into(),
            Self::Expression(pattern) => {
                let found = pattern.0.captures(&parts.text)?;
                found.get(1).or(found.get(0))?.as_str().into()
            }
        };
        (!value.is_null()).then_some(value)
    }

    pub fn number(&self, parts: &Parts) -> Option<f64> {
        let value = self.read(parts)?;
        value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
    }

    pub fn flag(&self, parts: &Parts) -> Option<bool> {
        self.read(parts).map(|value| match value {
            Value::Bool(flag) => flag,
            Value::String(text) => {
                !["", "0", "no", "false"].contains(&text.trim().to_lowercase().as_str())
            }
            other => other != 0,
        })
    }
}

impl TryFrom<String> for Source {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once(':') {
            Some(("structured", pointer)) if pointer.starts_with('/') => {
                Ok(Self::Structured(pointer.into()))
            }
            Some(("json", pointer)) if pointer.starts_with('/') => Ok(Self::Json(pointer.into())),
            Some(("block", name)) => Ok(Self::Block(name.into())),
            Some(("text", "all")) => Ok(Self::Text),
            Some(("pattern", pattern)) => pattern.to_owned().try_into().map(Self::Expression),
            _ => Err(format!(
                "{text:?} is not structured:/KEY, json:/KEY, block:NAME, pattern:REGEX or text:all"
            )),
        }
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Structured(pointer) => write!(f, "structured:{pointer}"),
            Self::Json(pointer) => write!(f, "json:{pointer}"),
            Self::Block(name) => write!(f, "block:{name}"),
            Self::Text => f.write_str("text:all"),
            Self::Expression(pattern) => write!(f, "pattern:{}", pattern.0),
        }
    }
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expression(pub Regex);

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Regex::new(&text).map(Self).map_err(|error| {
            let cause = error.to_string();
            format!(
                "{text:?} is not a regular expression: {}",
                cause.lines().last().unwrap_or_default()
            )
        })
    }
}

impl From<Expression> for String {
    fn from(pattern: Expression) -> Self {
        pattern.0.as_str().into()
    }
}
