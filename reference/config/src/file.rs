//! Reads a config file, and checks what no single value shows.

use std::path::Path;

use anyhow::{Context, ensure};
use shellproof_common::file::resolve;

use super::futile::Futile;
use super::order::arrange;
use super::values::parse;
use super::{Config, Sandbox};

impl Config {
    /// Our own form. It is of no use before `complete`.
    pub fn parse(text: &str, file: &str) -> anyhow::Result<Self> {
        let mut config: Self = parse(text, file)?;
        for (index, before) in config.before.iter().enumerate() {
            if before.restart.is_some_and(|it| !it.allows_a_restart() && it.delay.given().is_some())
            {
                let reason = "max_attempts counts starts, so 1 allows no restart";
                config
                    .futile
                    .push(format!("{file}: before[{index}].restart.delay has no effect: {reason}"));
            }
        }
        Ok(config)
    }

    /// Checks a config of any form that was read from `text`, and resolves its paths.
    pub fn complete(self, text: &str, path: &Path) -> anyhow::Result<Self> {
        let (mut config, file) = (self, path.display().to_string());
        arrange(&mut config.before, &file)?;
        if let Some(Sandbox { writable, readable, hidden, .. }) = &mut config.sandbox {
            for listed in writable.iter_mut().chain(readable).chain(hidden) {
                *listed = resolve(listed, &std::path::absolute(path)?).context("sandbox")?;
            }
        }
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
        for Futile { key, written, reason } in config.futile_connect_keys() {
            config
                .futile
                .push(format!("{file}:{}: {key} has no effect: {reason}", line_of(&written)));
        }
        Ok(config)
    }
}
