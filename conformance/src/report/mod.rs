//! The report. These types are the JSON format; the modules here render it in other ways.

mod expected;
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

pub use self::expected::Expectations;
pub use self::judgement::{Judgement, Summary};
use crate::base::excerpt::excerpt;
use crate::contract::Verdict;

const SCHEMA: u32 = 1;
const MAX_REPORT_MIB: usize = 32;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Report {
    pub schema: u32,
    /// The harness's version.
    pub shellproof: String,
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
}

impl Report {
    pub fn new() -> Self {
        Self { schema: SCHEMA, shellproof: env!("CARGO_PKG_VERSION").into(), ..Self::default() }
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

    pub fn counts_against(&self, row: &Judgement) -> bool {
        row.verdict == Verdict::Fail || (self.strict && row.verdict == Verdict::Warn)
    }

    /// The rows that make the run fail.
    pub fn breaches(&self) -> impl Iterator<Item = &Judgement> {
        self.checks.iter().filter(|row| self.counts_against(row) && row.expected_failure.is_none())
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.server.name, self.server.version).trim().into()
    }

    pub fn unchecked(&self) -> Option<String> {
        let names = excerpt(&self.unchecked_tools.join(", "), 600);
        (!names.is_empty()).then(|| format!("Tools not checked: {names}"))
    }

    pub fn provenance(&self) -> String {
        let Self { shellproof, server, seed, adapter, .. } = self;
        format!(
            "shellproof {shellproof}, protocol {}, seed {seed}, adapter: {adapter}",
            server.protocol
        )
    }

    pub fn conclusion(&self) -> &'static str {
        let Summary { pass, fail, warn, error, expected, .. } = self.summary;
        if self.breaches().next().is_some() {
            "does not conform"
        } else if !self.stale_expectations.is_empty() {
            "has stale expectations"
        } else if error > 0 {
            "could not be judged in full"
        } else if expected > 0 {
            "matches its expected failures"
        } else if pass + fail + warn == 0 {
            "was not judged: every check was skipped"
        } else if warn > 0 {
            "conforms, with warnings"
        } else {
            "conforms"
        }
    }
}
