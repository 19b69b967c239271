//! Reads a config file, and words its errors: file, line, key and the likely fix.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

use super::{Config, SourceTypes};

const MAX_CONFIG_BYTES: usize = 1 << 20;

impl Config {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let file = path.display();
        let text = read_text(path).with_context(|| format!("cannot read {file}"))?;
        let parsed = parse::<SourceTypes>(&text).and_then(|_| parse::<Self>(&text));
        let mut config = parsed.map_err(|error| anyhow!("{file}:{error}"))?;
        let nested = config.sources.take().and_then(|source| source.connect);
        let (line, mut connect) = match (config.plain.take(), nested) {
            (None, None) => return Ok(config),
            (Some(connect), None) | (None, Some(connect)) => {
                (connect.referenced.line(), connect.value)
            }
            (Some(connect), Some(_)) => {
                let line = connect.referenced.line();
                bail!("{file}:{line}: connect: also given under sources; keep one")
            }
        };
        let line_of = |key: &str| {
            let mut lines = (1..).zip(text.lines()).skip(line.saturating_sub(1) as usize);
            let has_key =
                |text: &str| text.split('#').next().is_some_and(|code| code.contains(key));
            lines.find(|(_, text)| has_key(text)).map_or(line, |(number, _)| number)
        };
        let (timeout, longest) = (connect.timeout(), connect.max_timeout());
        ensure!(
            timeout <= longest,
            "{file}:{}: max_timeout: {longest:?} is shorter than timeout, {timeout:?}",
            line_of("max_timeout")
        );
        if let Some(directory) = &mut connect.working_dir {
            let place = format!("{file}:{}: working_dir", line_of("working_dir"));
            *directory = resolve(directory, path).context(place.clone())?;
            connect.working_dir_place = place;
        }
        config.connect = connect;
        Ok(config)
    }
}

fn resolve(directory: &Path, config: &Path) -> anyhow::Result<PathBuf> {
    Ok(match directory.strip_prefix("~") {
        Ok(rest) => std::env::home_dir().context("no home directory for ~")?.join(rest),
        Err(_) => std::path::absolute(config)?.parent().unwrap_or(config).join(directory),
    })
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_CONFIG_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_CONFIG_BYTES, "it is over the limit of 1 MiB");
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

/// An error reads `LINE: KEY: reason`. JSON is parsed as the YAML that it is.
fn parse<T: DeserializeOwned + Default>(text: &str) -> Result<T, String> {
    let options = serde_saphyr::options! {
        // A snippet could copy a secret from `env` into the host's log.
        with_snippet: false,
        // So that `working_dir: ~` can be told from no value.
        null_as_string: true,
        budget: serde_saphyr::budget! { max_total_scalar_bytes: 4 * MAX_CONFIG_BYTES },
    };
    let mut key = String::new();
    let parsed = serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| {
        serde_path_to_error::deserialize::<_, Option<T>>(yaml).map_err(|error| {
            key = error.path().to_string();
            error.into_inner()
        })
    });
    parsed.map(Option::unwrap_or_default).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        let reason = reason(&error) + hint(text.lines().nth(line.saturating_sub(1) as usize));
        // `value` is a field of `Spanned`, and `?` stands for a key that could not be read.
        match key.replacen("connect.value", "connect", 1).trim_end_matches(['.', '?']) {
            "" => format!("{line}: {reason}"),
            key => format!("{line}: {key:.200}: {reason}"),
        }
    })
}

fn reason(error: &Error) -> String {
    match error.original_error() {
        Error::SerdeUnknownField { field, expected, .. } => {
            format!("unknown key; {}", suggestion(field, expected))
        }
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            format!("{variant:?} is not supported; {}", suggestion(variant, expected))
        }
        other => match &*UserMessageFormatter.format_message(other) {
            "expected mapping start" => "expected keys with values, as in {key: value}",
            "expected sequence start" => "expected a list, as in [a, b]",
            "expected string scalar" => "expected a string; quote one that starts with [ or {",
            "invalid u64" => "expected a whole number, zero or more, in digits and without quotes",
            "invalid boolean" => "expected true or false, without quotes",
            message => message,
        }
        .into(),
    }
}

/// Causes that the parser's own words do not give away.
fn hint(line: Option<&str>) -> &'static str {
    match line.unwrap_or_default() {
        line if line.contains('\u{a0}') => " (this line holds a no-break space)",
        line if line.trim_start().starts_with("//") => " (a comment starts with #)",
        line if line.contains(": [::") => " (put an IPv6 address in quotes)",
        _ => "",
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
