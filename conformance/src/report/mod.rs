//! The report. These types are the JSON format; the modules here render it in other ways.

mod baseline;
pub mod cause;
mod expected;
mod finding;
pub mod github;
pub mod html;
mod judgement;
pub mod junit;
pub mod markdown;
pub mod matrix;
pub mod terminal;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use shellproof_common::file::read_text;

pub use self::baseline::Baseline;
pub use self::expected::Expectations;
pub use self::judgement::{Judgement, Summary};
use crate::base::excerpt::excerpt;
use crate::contract::{NEWEST_CONTRACT, Verdict, first_contract};

const SCHEMA: u32 = 1;
const MAX_REPORT_MIB: usize = 32;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Report {
    pub schema: u32,
    /// The harness's version.
    pub shellproof: String,
    /// Rows that a later contract added decide nothing.
    #[serde(default = "first_contract")]
    pub contract: u32,
    pub server: ServerInfo,
    /// `inferred`, or what `--adapter` named.
    pub adapter: String,
    pub tools: Vec<ToolNotes>,
    /// The listed tools that no check called.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unchecked_tools: Vec<String>,
    pub seed: u64,
    pub cases: usize,
    pub strict: bool,
    /// The run was interrupted, and what it had not finished is skipped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    pub duration_ms: u64,
    pub summary: Summary,
    pub stale_expectations: Vec<Stale>,
    pub checks: Vec<Judgement>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ServerInfo {
    pub name: String,
    pub version: String,
    pub protocol: String,
    pub command: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub struct ToolNotes {
    pub name: String,
    /// What was inferred.
    pub notes: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Stale {
    pub id: String,
    /// The file and line of the entry.
    pub place: String,
    pub problem: String,
    /// Its row is newer than the run's contract.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub advisory: bool,
}

impl std::fmt::Display for Stale {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({}): {}", self.id, self.place, self.problem)
    }
}

impl Report {
    pub fn new() -> Self {
        let shellproof = env!("CARGO_PKG_VERSION").into();
        Self { schema: SCHEMA, shellproof, contract: NEWEST_CONTRACT, ..Self::default() }
    }

    pub fn load(path: &Path) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Outline {
            schema: u32,
            #[serde(rename = "checks")]
            _checks: serde::de::IgnoredAny,
        }
        let text = read_text(path, MAX_REPORT_MIB)?;
        let file = path.display();
        let invalid = || format!("{file} is not a report from `shellproof run --json`");
        let Outline { schema, .. } = serde_json::from_str(&text).with_context(invalid)?;
        ensure!(
            schema == SCHEMA,
            "{file} has schema {schema}; this shellproof reads schema {SCHEMA}"
        );
        let mut report: Self = serde_json::from_str(&text).with_context(invalid)?;
        if report.server.name.is_empty() {
            report.server.name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        }
        Ok(report)
    }

    pub fn conclude(&mut self, took: Duration) {
        self.summary = Summary::of(&self.checks);
        self.duration_ms = took.as_millis() as u64;
    }

    /// Whether its verdict is bad enough to fail a run, if nothing excuses it.
    fn is_severe(&self, row: &Judgement) -> bool {
        row.verdict == Verdict::Fail || (self.strict && row.verdict == Verdict::Warn)
    }

    /// Whether it makes the run fail.
    pub fn counts_against(&self, row: &Judgement) -> bool {
        row.is_worse_than_baseline().unwrap_or(self.is_severe(row))
            && !row.advisory
            && row.expected_failure.is_none()
    }

    fn has_breaches(&self) -> bool {
        self.checks.iter().any(|row| self.counts_against(row))
    }

    /// The stale entries that make the run fail.
    pub fn stale(&self) -> impl Iterator<Item = &Stale> {
        self.stale_expectations.iter().filter(|stale| !stale.advisory)
    }

    pub fn fails(&self) -> bool {
        self.has_breaches() || self.stale().next().is_some()
    }

    pub fn undecided(&self) -> usize {
        self.checks.iter().filter(|row| row.is_undecided()).count()
    }

    pub fn judged_nothing(&self) -> bool {
        self.checks.iter().all(|row| row.verdict == Verdict::Skip)
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.server.name, self.server.version).trim().into()
    }

    pub fn unchecked(&self) -> Option<String> {
        let names = excerpt(&self.unchecked_tools.join(", "), 600);
        (!names.is_empty()).then(|| format!("Tools not checked: {names}"))
    }

    pub fn provenance(&self) -> String {
        let Self { shellproof, contract, server, seed, adapter, .. } = self;
        format!(
            "shellproof {shellproof}, contract {contract}, protocol {}, seed {seed}, adapter: {adapter}",
            server.protocol
        )
    }

    pub fn conclusion(&self) -> String {
        let Summary { warn, expected, .. } = self.summary;
        let has_baseline = self.checks.iter().any(|row| row.baseline.is_some());
        let words = if self.partial {
            "was interrupted, so this report is partial"
        } else if self.has_breaches() && has_baseline {
            "is worse than its baseline"
        } else if self.has_breaches() {
            "does not conform"
        } else if self.fails() {
            "has stale expectations"
        } else if self.undecided() > 0 {
            "could not be judged in full"
        } else if self.judged_nothing() {
            "was not judged: every check was skipped"
        } else if has_baseline {
            "is no worse than its baseline"
        } else if expected > 0 {
            "matches its expected failures"
        } else if self.checks.iter().any(|row| row.advisory && row.is_news()) {
            return format!("conforms to contract {}, with findings in newer rows", self.contract);
        } else if warn > 0 {
            "conforms, with warnings"
        } else {
            "conforms"
        };
        words.into()
    }
}
