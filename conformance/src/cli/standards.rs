//! What a run is held to: a contract, expected failures and a baseline.

use std::path::Path;

use super::options::RunOptions;
use crate::base::console::Console;
use crate::checks::Check;
use crate::contract::NEWEST_CONTRACT;
use crate::report::{Baseline, Expectations, Report};

pub struct Standards<'a> {
    options: &'a RunOptions,
    expectations: Option<Expectations>,
    baseline: Option<Baseline>,
}

impl<'a> Standards<'a> {
    pub fn load(options: &'a RunOptions, known: &[Check]) -> anyhow::Result<Self> {
        let ages = || known.iter().map(|check| (check.id.clone(), check.since())).collect();
        let load = |path: &Path| Expectations::load(path, ages(), options.update_expected);
        Ok(Self {
            options,
            expectations: options.expected_failures.as_deref().map(load).transpose()?,
            baseline: options.baseline.as_deref().map(Baseline::load).transpose()?,
        })
    }

    /// The one that was asked for, or else the oldest that a file names.
    pub fn contract(&self) -> u32 {
        let kept = self.expectations.iter().filter(|_| !self.options.update_expected);
        let named = kept
            .filter_map(Expectations::contract)
            .chain(self.baseline.iter().map(Baseline::contract));
        self.options.contract.unwrap_or(named.fold(NEWEST_CONTRACT, u32::min))
    }

    pub fn apply(&mut self, report: &mut Report, console: Console) -> anyhow::Result<()> {
        let all_tools = self.options.server.tools.is_empty();
        for row in &mut report.checks {
            row.advisory = row.since > report.contract;
        }
        if let Some(baseline) = &self.baseline {
            baseline.apply(report, all_tools);
        }
        if let Some(expectations) = &mut self.expectations {
            if self.options.update_expected && !report.partial {
                let contract = self.options.contract.unwrap_or(NEWEST_CONTRACT);
                console.print(&expectations.update(report, all_tools, contract)?);
            }
            expectations.apply(report, all_tools);
        }
        Ok(())
    }
}
