//! Parses YAML, and JSON as the YAML that it is. An error names the file, the line, the key and
//! the likely fix.

use anyhow::anyhow;
use serde::de::DeserializeOwned;
use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

use crate::suggest::suggestion;

pub const MAX_FILE_MIB: usize = 1;

pub fn parse<T: DeserializeOwned>(text: &str, file: &str) -> anyhow::Result<T> {
    parse_with(text, file, false)
}

/// Where a string is wanted, a bare `~` or `null` arrives as that word.
pub fn parse_with_nulls_as_words<T: DeserializeOwned>(text: &str, file: &str) -> anyhow::Result<T> {
    parse_with(text, file, true)
}

fn parse_with<T: DeserializeOwned>(text: &str, file: &str, as_words: bool) -> anyhow::Result<T> {
    let options = serde_saphyr::options! {
        // A snippet could copy a secret into a log.
        with_snippet: false,
        null_as_string: as_words,
        budget: serde_saphyr::budget! { max_total_scalar_bytes: (4 * MAX_FILE_MIB) << 20 },
    };
    let mut path = String::new();
    let parsed = serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| {
        serde_path_to_error::deserialize(yaml).map_err(|error| {
            path = error.path().to_string();
            error.into_inner()
        })
    });
    parsed.map_err(|error| explain(&error, &path, text, file))
}

fn explain(error: &Error, path: &str, text: &str, file: &str) -> anyhow::Error {
    let line = error.location().map_or(1, |location| location.line());
    let hint = hint(text.lines().nth(line.saturating_sub(1) as usize).unwrap_or_default());
    let reason = reason(error);
    // `value` is a field of `Spanned`, and `?` stands for a key that could not be read.
    let keys: Vec<&str> = path.split('.').filter(|key| !["value", "?", ""].contains(key)).collect();
    if keys.is_empty() {
        return anyhow!("{file}:{line}: {reason}{hint}");
    }
    anyhow!("{file}:{line}: {:.200}: {reason}{hint}", keys.join("."))
}

fn reason(error: &Error) -> String {
    match error.original_error() {
        Error::SerdeUnknownField { field, expected, .. } => {
            format!("unknown key; {}", suggestion(field, expected))
        }
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            format!("{variant:?} is not supported; {}", suggestion(variant, expected))
        }
        Error::Unexpected { expected: "mapping start", .. } => {
            "expected keys with values, as in {key: value}".into()
        }
        Error::Unexpected { expected: "sequence start", .. } => {
            "expected a list, as in [a, b]".into()
        }
        Error::Unexpected { expected: "string scalar", .. } => {
            "expected a string; quote one that starts with [ or {".into()
        }
        Error::InvalidScalar { ty: "u32" | "u64" | "usize", .. } => {
            "expected a whole number, zero or more, in digits and without quotes".into()
        }
        Error::InvalidScalar { ty: "boolean", .. } => {
            "expected true or false, without quotes".into()
        }
        other => UserMessageFormatter.format_message(other).into(),
    }
}

/// Causes that the parser's own words do not give away.
fn hint(line: &str) -> &'static str {
    if line.contains('\u{a0}') {
        " (this line holds a no-break space)"
    } else if line.trim_start().starts_with("//") {
        " (a comment starts with #)"
    } else if line.contains(": [::") {
        " (put an IPv6 address in quotes)"
    } else {
        ""
    }
}
