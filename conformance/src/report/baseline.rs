//! An earlier report as the measure of this one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::{Judgement, Report, Stale};

pub struct Baseline {
    path: PathBuf,
    report: Report,
}

impl Baseline {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let report = Report::load(path)?;
        let file = path.display();
        ensure!(
            !report.partial,
            "{file} is the report of an interrupted run, so it is no baseline"
        );
        ensure!(
            !report.rerun_failed,
            "{file} is the report of --rerun-failed, so it is no baseline"
        );
        ensure!(
            report.checks.iter().any(Judgement::is_judged),
            "{file} judges no row, so it is no baseline"
        );
        Ok(Self { path: path.into(), report })
    }

    pub fn contract(&self) -> u32 {
        self.report.contract
    }

    /// Gives each row its earlier verdict, and lists the tools that are no longer checked.
    pub fn apply(&self, report: &mut Report, all_tools: bool) {
        let earlier = &self.report.checks;
        let verdicts: HashMap<_, _> =
            earlier.iter().map(|row| ((&row.id, &row.tool), row.verdict)).collect();
        let mut tools: Vec<&String> = earlier.iter().map(|row| &row.tool).collect();
        tools.sort();
        tools.dedup();
        // A server's only tool may be renamed.
        let only_tool =
            tools.first().filter(|_| all_tools && tools.len() == 1 && report.tools.len() == 1);
        for row in &mut report.checks {
            row.baseline =
                verdicts.get(&(&row.id, only_tool.copied().unwrap_or(&row.tool))).copied();
        }
        if !all_tools || only_tool.is_some() {
            return;
        }
        for tool in tools.iter().filter(|tool| report.tools.iter().all(|it| it.name != ***tool)) {
            report.stale_expectations.push(Stale {
                id: format!("tool {tool}"),
                place: self.path.display().to_string(),
                problem: "the baseline checked it, and this run did not".into(),
                advisory: false,
            });
        }
    }
}
