//! Reads a config file, and checks what no single value shows.

use std::path::Path;

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use shellproof_common::file::{read_text, resolve};
use shellproof_common::yaml;

use super::{Config, go};

impl Config {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Self::parse(&read_text(path, yaml::MAX_FILE_MIB)?, path)
    }

    pub(super) fn parse(text: &str, path: &Path) -> anyhow::Result<Self> {
        let file = path.display().to_string();
        let read = if go::has_sources(text, &file)? { go::read } else { parse };
        let mut config = read(text, &file)?;
        let Some(connect) = config.plain.take() else { return Ok(config) };
        let line = connect.referenced.line();
        let mut connect = connect.value;
        let line_of = |key: &str| {
            let mut lines = (1..).zip(text.lines()).skip(line.saturating_sub(1) as usize);
            let has_key =
                |text: &str| text.split('#').next().is_some_and(|code| code.contains(key));
            lines.find(|(_, text)| has_key(text)).map_or(line, |(number, _)| number)
        };
        let timeout = connect.timeout();
        let longest = connect.max_timeout();
        ensure!(
            timeout <= longest,
            "{file}:{}: max_timeout: {longest:?} is shorter than timeout, {timeout:?}",
            line_of("max_timeout")
        );
        let cap = connect.default_cap();
        let largest = connect.largest_cap();
        ensure!(
            cap <= largest,
            "{file}:{}: default_output_bytes: {cap} is over max_output_bytes, {largest}",
            line_of("default_output_bytes")
        );
        if let Some(directory) = &mut connect.working_dir {
            let place = format!("{file}:{}: working_dir", line_of("working_dir"));
            *directory = resolve(directory, &std::path::absolute(path)?).context(place.clone())?;
            connect.working_dir_place = place;
        }
        config.connect = connect;
        Ok(config)
    }
}

/// With nulls as words, so that `working_dir: ~` can be told from no value.
pub fn parse<T: DeserializeOwned + Default>(text: &str, file: &str) -> anyhow::Result<T> {
    Ok(yaml::parse_with_nulls_as_words::<Option<T>>(text, file)?.unwrap_or_default())
}
