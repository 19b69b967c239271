//! `--rerun-failed`: the rows that an earlier run did not pass, with what that run inferred.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{bail, ensure};
use serde_json::Value;

use super::options::RunOptions;
use super::select::Selection;
use crate::adapter::{Adapter, Mapping, leaves, plain};
use crate::base::secrets::redact;
use crate::checks::Check;
use crate::contract::Verdict;
use crate::infer::Survey;
use crate::report::{Judgement, Report};

pub struct Rerun {
    earlier: Report,
    file: String,
}

impl Rerun {
    pub fn load(path: &Path, options: &RunOptions) -> anyhow::Result<Self> {
        let rerun = Self { earlier: Report::load(path)?, file: path.display().to_string() };
        let Self { earlier, file } = &rerun;
        let saved_as = options.json.as_ref().and_then(|json| json.canonicalize().ok());
        ensure!(
            saved_as.is_none() || saved_as != path.canonicalize().ok(),
            "--json would replace {file}, and lose the failures in it; name another file"
        );
        ensure!(
            !earlier.server.protocol.is_empty(),
            "the run of {file} could not check the server; leave out --rerun-failed"
        );
        ensure!(
            rerun.failed().next().is_some(),
            "{file} has no row with fail, warn or error; for a whole run, leave out --rerun-failed"
        );
        // A report is never a command to run, and without one the reference would be checked.
        ensure!(
            !options.server.is_the_reference() || rerun.is_of_the_same_server(options),
            "--rerun-failed needs the server again, as you gave it to the run of {file}: {}",
            earlier.server.url.as_ref().unwrap_or(&earlier.server.command)
        );
        Ok(rerun)
    }

    fn failed(&self) -> impl Iterator<Item = &Judgement> {
        let has_failed =
            |row: &&Judgement| row.verdict.is_breach() || row.verdict == Verdict::Error;
        self.earlier.checks.iter().filter(has_failed)
    }

    fn is_of_the_same_server(&self, options: &RunOptions) -> bool {
        let (was, is) = (&self.earlier.server, options.server.description());
        was.command == is.command && was.url == is.url
    }

    /// Keeps the rows that failed, with those that it takes to show their faults again. `options`
    /// gets the earlier run's settings, on which the verdicts depend.
    pub fn narrow(
        &self,
        selection: &mut Selection,
        options: &mut RunOptions,
        known: &[Check],
    ) -> anyhow::Result<()> {
        let Self { earlier, file } = self;
        for row in self.failed() {
            ensure!(
                known.iter().any(|check| check.id == row.id),
                "{file} has the unknown row {}; if it is a snapshot case, give --snapshots",
                row.id
            );
        }
        let rows = Vec::from_iter(self.failed().filter(|row| selection.wanted.contains(&row.id)));
        ensure!(!rows.is_empty(), "--only and --skip leave no row that failed in {file}");
        selection.wanted = rows.iter().flat_map(|row| row.rows_to_rerun()).cloned().collect();
        if rows.iter().any(|row| row.needs_its_history()) {
            options.jobs = Some(NonZeroUsize::MIN);
        }
        if earlier.cases > 0 {
            (options.seed, options.cases) = (earlier.seed, earlier.cases);
        }
        options.slow |= earlier.slow;
        options.strict |= earlier.strict;
        Ok(())
    }

    /// What was inferred of another server might name tools that must not be called on this one.
    pub fn inference(&self, options: &RunOptions) -> Option<&Value> {
        let has_its_adapter = self.earlier.adapter == options.server.adapter_name();
        let is_alike = has_its_adapter && self.is_of_the_same_server(options);
        self.earlier.inference.as_ref().filter(|_| is_alike)
    }

    /// Another tool's pass says nothing of the one that failed. A tool may be renamed, though.
    pub fn require_its_tools(&self, survey: &Survey, options: &RunOptions) -> anyhow::Result<()> {
        let passed_over = self.failed().find(|row| survey.unchecked.contains(&row.tool));
        if let Some(Judgement { tool, .. }) = passed_over
            && options.server.tools.is_empty()
        {
            bail!(
                "{} has failures of {tool}, which this run would not check; add --tool {tool}",
                self.file
            );
        }
        Ok(())
    }

    /// Whether a row that failed then has been run again, and does not pass.
    pub fn still_fails(&self, rows: &[Judgement]) -> bool {
        let had_failed =
            |row: &Judgement| self.failed().any(|it| it.id == row.id && it.tool == row.tool);
        rows.iter().any(|row| had_failed(row) && row.verdict != Verdict::Pass)
    }
}

/// As an adapter's `tools`. `None` if those cannot say it all, or would show a secret.
pub fn inference_to_keep(tools: &[Mapping]) -> Option<Value> {
    let kept = serde_json::to_value(Adapter::default().with_tools(tools).tools).ok()?;
    let is_open = |text: &str| redact(text) == text;
    let has_no_secret = leaves(&kept).iter().all(|(at, leaf)| is_open(at) && is_open(&plain(leaf)));
    (has_no_secret && tools.iter().all(Mapping::fits_an_adapter)).then_some(kept)
}
