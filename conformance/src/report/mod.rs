//! The report. These types are the JSON format; the modules here render it in other ways.

pub mod badge;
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

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use shellproof_common::file::read_text;

pub use self::baseline::Baseline;
pub use self::expected::Expectations;
pub use self::judgement::{Judgement, Summary};
use crate::base::excerpt::excerpt;
use crate::contract::{Level, NEWEST_CONTRACT, Verdict, first_contract};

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
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub slow: bool,
    /// `--only` or `--skip` chose the rows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub chosen: bool,
    /// Only the rows that had failed in an earlier report were run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rerun_failed: bool,
    /// The run was interrupted, and what it had not finished is skipped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    pub duration_ms: u64,
    pub summary: Summary,
    pub stale_expectations: Vec<Stale>,
    pub checks: Vec<Judgement>,
    /// The checked tools as an adapter gives them, for `--rerun-failed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inference: Option<serde_json::Value>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ServerInfo {
    pub name: String,
    pub version: String,
    pub protocol: String,
    /// That of the modern era, if it was judged beside `protocol`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second_protocol: Option<String>,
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

    /// Why too little was judged for the run to pass, if that is so.
    pub fn shortfall(&self) -> Option<String> {
        if self.checks.iter().all(|row| row.verdict == Verdict::Skip) {
            return Some("every check was skipped".into());
        }
        let counts = |row: &&Judgement| row.level == Level::Must && row.applies() && !row.advisory;
        let (skipped, others): (Vec<_>, Vec<_>) =
            self.checks.iter().filter(counts).partition(|row| row.verdict == Verdict::Skip);
        let (skipped, all) = (skipped.len(), skipped.len() + others.len());
        (2 * skipped > all)
            .then(|| format!("it refused or blocked {skipped} of the {all} MUST rows that apply"))
    }

    pub fn coverage(&self) -> String {
        let count = |is: fn(&Judgement) -> bool| self.checks.iter().filter(|row| is(row)).count();
        let (judged, all) = (count(Judgement::is_judged), count(Judgement::applies));
        let mut coverage = format!("judged {judged} of the {all} rows that apply");
        if self.rerun_failed {
            coverage += "; it took only the rows that had failed, so this is a partial result";
        }
        match count(|row| row.advisory && row.applies()) {
            0 => coverage,
            newer => format!(
                "{coverage}; {newer} are newer than contract {} and do not count",
                self.contract
            ),
        }
    }

    /// The step that would have most rows judged, of those that no tool has had judged.
    pub fn best_step(&self) -> Option<String> {
        let judged = self.checks.iter().filter(|row| row.is_judged());
        let judged = BTreeSet::from_iter(judged.map(|row| &row.id));
        let mut gains: BTreeMap<&String, BTreeSet<&String>> = BTreeMap::new();
        for row in self.checks.iter().filter(|row| !judged.contains(&row.id)) {
            row.enable.iter().for_each(|step| _ = gains.entry(step).or_default().insert(&row.id));
        }
        let (step, rows) = gains.into_iter().max_by_key(|(_, rows)| rows.len())?;
        let plural = if rows.len() == 1 { "" } else { "s" };
        Some(format!("To judge {} more row{plural}: {step}", rows.len()))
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
        let second = server.second_protocol.as_ref().map(|it| format!(" and {it}"));
        format!(
            "shellproof {shellproof}, contract {contract}, protocol {}{}, seed {seed}, adapter: {adapter}",
            server.protocol,
            second.unwrap_or_default()
        )
    }

    pub fn conclusion(&self) -> String {
        let Summary { warn, expected, .. } = self.summary;
        let has_baseline = self.checks.iter().any(|row| row.baseline.is_some());
        let scope = if self.chosen { " (in the chosen rows only)" } else { "" };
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
        } else if let Some(shortfall) = self.shortfall() {
            return format!("was not judged: {shortfall}");
        } else if self.rerun_failed {
            "passes this partial run"
        } else if has_baseline {
            "is no worse than its baseline"
        } else if expected > 0 {
            "matches its expected failures"
        } else if self.checks.iter().any(|row| row.advisory && row.is_news()) {
            return format!(
                "conforms to contract {}, with findings in newer rows{scope}",
                self.contract
            );
        } else if warn > 0 {
            return format!("conforms, with warnings{scope}");
        } else {
            return format!("conforms{scope}");
        };
        words.into()
    }
}
