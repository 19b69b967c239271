//! The report. These types are the JSON format; the modules here render it in other ways.

pub mod github;
pub mod html;
pub mod junit;
pub mod markdown;
pub mod matrix;
pub mod terminal;

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use crate::checks::Level;
use crate::files;
use crate::text::{inert_json, without_ci_commands};

pub const NEEDS_SLOW: &str = "runs only with --slow";
const SCHEMA: u32 = 1;
const MAX_REPORT_MIB: usize = 32;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Report {
    pub schema: u32,
    /// The harness's version.
    pub shellproof: String,
    pub server: Server,
    /// `inferred`, or what `--adapter` named.
    pub adapter: String,
    pub tools: Vec<Tool>,
    pub seed: u64,
    pub cases: usize,
    pub strict: bool,
    pub duration_ms: u64,
    pub summary: Summary,
    pub stale_expectations: Vec<Stale>,
    pub checks: Vec<Row>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Server {
    pub name: String,
    pub version: String,
    pub protocol: String,
    pub command: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Tool {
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

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    Warn,
    Skip,
    Error,
}

#[derive(Deserialize, Serialize)]
pub struct Row {
    pub id: String,
    pub tool: String,
    pub level: Level,
    pub verdict: Verdict,
    #[serde(default)]
    pub requirement: String,
    /// A SHOULD row that the tool's adapter promises.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub promised: bool,
    /// Why it was skipped or could not be decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The reason that the expected-failures file gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_failure: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exchange: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rerun: Option<String>,
    #[serde(default)]
    pub duration_ms: u64,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Summary {
    pub pass: usize,
    pub fail: usize,
    pub warn: usize,
    pub skip: usize,
    pub error: usize,
    /// How many of `fail` and `warn` the expected-failures file lists.
    pub expected: usize,
}

impl Verdict {
    pub fn is_breach(self) -> bool {
        matches!(self, Self::Fail | Self::Warn)
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Row {
    pub fn new(id: &str, tool: &str, level: Level) -> Self {
        Self {
            id: id.into(),
            tool: tool.into(),
            level,
            verdict: Verdict::Pass,
            requirement: String::new(),
            promised: false,
            reason: None,
            expected: None,
            observed: None,
            case: None,
            note: None,
            expected_failure: None,
            exchange: Vec::new(),
            stderr: None,
            rerun: None,
            duration_ms: 0,
        }
    }

    /// A breach that nobody expected, or a check that could not be decided.
    pub fn is_news(&self) -> bool {
        self.verdict == Verdict::Error
            || (self.verdict.is_breach() && self.expected_failure.is_none())
    }

    /// What happened, in a sentence.
    pub fn gist(&self) -> String {
        match (&self.expected, &self.observed) {
            (Some(expected), Some(observed)) => format!("expected {expected}; observed {observed}"),
            _ => self.reason.clone().unwrap_or_default(),
        }
    }

    /// The labelled parts of its evidence, which every format shows alike. Not yet made inert.
    pub fn evidence(&self) -> Vec<(&'static str, String)> {
        let promise = if self.promised { ", and promised by this tool" } else { "" };
        let parts = [
            ("requires", Some(format!("{} ({}{promise})", self.requirement, self.level))),
            ("reason", self.reason.clone()),
            ("expected", self.expected.clone()),
            ("observed", self.observed.clone()),
            ("case", self.case.as_deref().map(|case| crate::text::excerpt(case, 600))),
            ("note", self.note.clone()),
            ("known", self.expected_failure.clone()),
            ("exchange", (!self.exchange.is_empty()).then(|| self.exchange.join("\n"))),
            ("stderr", self.stderr.clone()),
            ("rerun", self.rerun.clone()),
        ];
        parts.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
    }

    pub fn evidence_text(&self) -> String {
        let part = |(label, text): (&str, String)| {
            format!("{label:<9}{}\n", crate::text::inert(&text).replace('\n', "\n       | "))
        };
        self.evidence().into_iter().map(part).collect()
    }
}

impl Summary {
    pub fn of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        let mut summary = Self::default();
        for row in rows {
            *match row.verdict {
                Verdict::Pass => &mut summary.pass,
                Verdict::Fail => &mut summary.fail,
                Verdict::Warn => &mut summary.warn,
                Verdict::Skip => &mut summary.skip,
                Verdict::Error => &mut summary.error,
            } += 1;
            summary.expected += usize::from(row.expected_failure.is_some());
        }
        summary
    }
}

impl std::fmt::Display for Summary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let others =
            [(self.fail, "fail"), (self.warn, "warn"), (self.error, "error"), (self.skip, "skip")];
        write!(f, "{} pass", self.pass)?;
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, name)| write!(f, ", {count} {name}"))?;
        if self.expected > 0 { write!(f, " ({} expected)", self.expected) } else { Ok(()) }
    }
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
        let (text, file) = (files::read_text(path, MAX_REPORT_MIB)?, path.display());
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
        (self.summary, self.duration_ms) = (Summary::of(&self.checks), took.as_millis() as u64);
    }

    pub fn counts_against(&self, row: &Row) -> bool {
        row.verdict == Verdict::Fail || (self.strict && row.verdict == Verdict::Warn)
    }

    /// The rows that make the run fail.
    pub fn breaches(&self) -> impl Iterator<Item = &Row> {
        self.checks.iter().filter(|row| self.counts_against(row) && row.expected_failure.is_none())
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.server.name, self.server.version).trim().into()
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
        match () {
            () if self.breaches().next().is_some() => "does not conform",
            () if !self.stale_expectations.is_empty() => "has stale expectations",
            () if error > 0 => "could not be judged in full",
            () if expected > 0 => "matches its expected failures",
            () if pass + fail + warn == 0 => "was not judged: every check was skipped",
            () if warn > 0 => "conforms, with warnings",
            () => "conforms",
        }
    }
}

pub fn to_json(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(inert_json(&serde_json::to_string_pretty(value)?) + "\n")
}

pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

pub fn check_savable(path: &Path) -> anyhow::Result<()> {
    if is_stdout(path) { Ok(()) } else { files::check_writable(path) }
}

pub fn save(path: &Path, text: &str) -> anyhow::Result<()> {
    let text = &without_ci_commands(text);
    if !is_stdout(path) {
        return files::write(path, text);
    }
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to stdout")
        }
        _ => Ok(()),
    }
}

#[derive(Clone, Copy)]
pub enum Console {
    Stdout,
    Stderr,
}

impl Console {
    pub fn print(self, page: &str) {
        self.print_commands(&without_ci_commands(page));
    }

    /// For what a CI system or a shell is meant to obey.
    ///
    /// Colour is dropped for a pipe or under `NO_COLOR`. A closed pipe is the reader's choice.
    pub fn print_commands(self, text: &str) {
        let _ = match self {
            Self::Stdout => anstream::stdout().write_all(text.as_bytes()),
            Self::Stderr => anstream::stderr().write_all(text.as_bytes()),
        };
    }
}

pub fn print(page: &str) {
    Console::Stdout.print(page);
}

pub fn complain(message: &str) {
    let message = crate::text::inert(&crate::text::redact(message));
    Console::Stderr.print(&format!("shellproof: {message}\n"));
}
