//! Which checks there are, and which of them `--only` and `--skip` leave.

use std::path::Path;

use anyhow::{Context, ensure};

use super::options::RunOptions;
use crate::base::words::did_you_mean;
use crate::checks::{self, Check, Tag};
use crate::contract::area_of;

pub fn known_checks(snapshots: Option<&Path>) -> anyhow::Result<Vec<Check>> {
    let mut known = checks::all();
    for case in snapshots.map(checks::snapshot::load).transpose()?.unwrap_or_default() {
        // So that a bundled case can be edited and tried without a rebuild.
        known.retain(|check| check.id != case.id);
        known.push(case);
    }
    Ok(known)
}

pub struct Selection {
    /// All that `--skip` leaves.
    pub allowed: Vec<Check>,
    /// The ids of those that `--only` asks for.
    pub wanted: Vec<String>,
}

pub fn select(known: &[Check], options: &RunOptions) -> anyhow::Result<Selection> {
    let matching = |flag: &str, patterns: &[String]| {
        let mut ids = Vec::new();
        for pattern in patterns {
            let glob = globset::Glob::new(pattern.trim_end_matches('/'));
            let glob = glob.with_context(|| format!("--{flag} {pattern}"))?.compile_matcher();
            let before = ids.len();
            ids.extend(
                known
                    .iter()
                    .map(|check| check.id.as_str())
                    .filter(|id| glob.is_match(id) || glob.is_match(area_of(id))),
            );
            let nearest = did_you_mean(
                pattern,
                known.iter().flat_map(|check| [&check.id, area_of(&check.id)]),
            );
            ensure!(
                ids.len() > before,
                "--{flag} {pattern} matches no check (see `shellproof list`){nearest}"
            );
        }
        Ok(ids)
    };
    let only = matching("only", &options.only)?;
    let skip = matching("skip", &options.skip)?;
    let allowed: Vec<Check> = known.iter().filter(|it| !skip.contains(&&*it.id)).cloned().collect();
    let is_wanted = |check: &&Check| only.is_empty() || only.contains(&&*check.id);
    let selected: Vec<&Check> = allowed.iter().filter(is_wanted).collect();
    ensure!(!selected.is_empty(), "--skip leaves no check to run");
    let is_one_property = matches!(&selected[..], [check] if check.has(Tag::Property));
    ensure!(
        options.case.is_none() || is_one_property,
        "--case needs --only to name one row that generates its cases"
    );
    let wanted = selected.iter().map(|check| check.id.clone()).collect();
    Ok(Selection { allowed, wanted })
}
