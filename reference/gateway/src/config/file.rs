//! Reads a config file, and words its errors: file, line, key and the likely fix.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_saphyr::{Error, UserMessageFormatter};

const MAX_FILE_BYTES: usize = 1 << 20;

/// JSON is parsed as the YAML that it is.
pub fn parse<T: DeserializeOwned + Default>(path: &Path) -> anyhow::Result<T> {
    let text = read_text(path)?;
    // A snippet could copy a secret into the log.
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! { max_total_scalar_bytes: 4 * MAX_FILE_BYTES },
    };
    let mut key = String::new();
    let parsed = serde_saphyr::with_deserializer_from_str_with_options(&text, options, |yaml| {
        serde_path_to_error::deserialize::<_, Option<T>>(yaml).map_err(|error| {
            key = key_of(error.path());
            error.into_inner()
        })
    });
    parsed.map(Option::unwrap_or_default).map_err(|error| {
        let reason = match error.original_error() {
            Error::SerdeUnknownField { field, expected, .. } => {
                format!("unknown key; {}", suggestion(field, expected))
            }
            other => other.render_with_formatter(&UserMessageFormatter),
        };
        let line = error.location().map_or(1, |location| location.line());
        anyhow!("{}:{line}: {key}{reason}", path.display())
    })
}

/// `servers.2.command: `, without the steps that are the parser's own.
fn key_of(path: &serde_path_to_error::Path) -> String {
    let is_ours = |step: &String| step != "value" && step != "?" && !step.starts_with('[');
    let steps: Vec<String> = path.iter().map(ToString::to_string).filter(is_ours).collect();
    if steps.is_empty() { String::new() } else { steps.join(".") + ": " }
}

pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= MAX_FILE_BYTES, "it is over the limit of 1 MiB");
        decode(bytes)
    };
    let text = read().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn decode(bytes: Vec<u8>) -> anyhow::Result<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).context("it is not valid UTF-16")
    };
    match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).context("it is not UTF-8; save it as UTF-8"),
    }
}

/// Names the nearest known word if `word` looks like a typo of it, and all of them if not.
pub fn suggestion(word: &str, known: &[&str]) -> String {
    let word: String = word.chars().take(64).flat_map(char::to_lowercase).collect();
    let scores = known.iter().map(|name| (strsim::jaro_winkler(&word, name), name));
    match scores.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.8 => format!("did you mean {name}?"),
        _ => format!("expected one of: {}", known.join(", ")),
    }
}
