//! Expected failures: breaches that a project knows of, each with its reason.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use serde::Deserialize;
use serde_saphyr::Spanned;
use shellproof_common::{file, yaml};

use super::{Judgement, Report, Stale};
use crate::base::excerpt::excerpt;
use crate::base::inert::one_line;
use crate::base::words::did_you_mean;
use crate::base::{files, regex};
use crate::contract::{NEWEST_CONTRACT, Verdict, first_contract};

const FORMAT: u32 = 1;

fn empty(contract: u32) -> String {
    format!("format: {FORMAT}\ncontract: {contract}\nexpected:\n")
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    format: Option<u32>,
    contract: Option<u32>,
    expected: Option<Vec<Spanned<Entry>>>,
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
struct Entry {
    id: String,
    /// Every tool, when absent.
    tool: Option<String>,
    reason: String,
}

impl Entry {
    fn covers(&self, row: &Judgement) -> bool {
        self.id == row.id && self.tool.as_ref().is_none_or(|tool| *tool == row.tool)
    }

    fn to_yaml(&self, indent: &str) -> String {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let tool = self
            .tool
            .as_ref()
            .map(|tool| format!("{indent}  tool: {}\n", quoted(tool)))
            .unwrap_or_default();
        format!("{indent}- id: {}\n{tool}{indent}  reason: {}\n", self.id, quoted(&self.reason))
    }
}

/// With its line, counted from 1.
type Listed = (usize, Entry);

pub struct Expectations {
    path: PathBuf,
    text: String,
    entries: Vec<Listed>,
    /// The one that the file names.
    contract: Option<u32>,
    /// Each check's id, and the contract that added it.
    known: BTreeMap<String, u32>,
}

impl Expectations {
    pub fn load(
        path: &Path,
        known: BTreeMap<String, u32>,
        may_be_missing: bool,
    ) -> anyhow::Result<Self> {
        let text = if may_be_missing && !path.exists() {
            empty(first_contract())
        } else {
            file::read_text(path, yaml::MAX_FILE_MIB)?
        };
        let (contract, entries) = parse(&text, path)?;
        Ok(Self { path: path.into(), text, entries, contract, known })
    }

    /// Entries with no contract were written for the first. A file with neither excuses nothing.
    pub fn contract(&self) -> Option<u32> {
        self.contract.or((!self.entries.is_empty()).then(first_contract))
    }

    /// Marks the breaches that are expected, and lists the entries that no longer hold.
    pub fn apply(&self, report: &mut Report, all_tools: bool) {
        for (line, entry) in &self.entries {
            if let Some(problem) = self.problem(entry, report, all_tools) {
                let place = format!("{}:{line}", self.path.display());
                let advisory = self.known.get(&entry.id).is_some_and(|it| *it > report.contract);
                report.stale_expectations.push(Stale {
                    id: entry.id.clone(),
                    place,
                    problem,
                    advisory,
                });
            }
            // An `error` is no breach, so nothing excuses it.
            for row in
                report.checks.iter_mut().filter(|row| entry.covers(row) && row.verdict.is_breach())
            {
                row.expected_failure = Some(entry.reason.clone());
            }
        }
    }

    /// An entry for a check that this run left out is neither right nor wrong.
    fn problem(&self, entry: &Entry, report: &Report, all_tools: bool) -> Option<String> {
        if !self.known.contains_key(&entry.id) {
            return Some(format!(
                "there is no such check{}",
                did_you_mean(&entry.id, self.known.keys().map(String::as_str))
            ));
        }
        if let Some(tool) = entry
            .tool
            .as_ref()
            .filter(|tool| all_tools && report.tools.iter().all(|it| it.name != **tool))
        {
            return Some(format!("no tool {tool} was checked"));
        }
        let mut rows = report.checks.iter().filter(|row| entry.covers(row));
        rows.find_map(|row| match (row.verdict, row.reason.as_deref()) {
            (Verdict::Pass, _) => Some(format!("it passes now for {}", row.tool)),
            (Verdict::Skip, Some(reason)) if !row.is_left_out() => {
                Some(format!("it is skipped now for {}: {reason}", row.tool))
            }
            _ => None,
        })
    }

    /// Rewrites the file to match `report` under `contract`, and says what changed.
    pub fn update(
        &mut self,
        report: &Report,
        all_tools: bool,
        contract: u32,
    ) -> anyhow::Result<String> {
        let contract = contract.max(self.contract.unwrap_or(contract));
        let is_raised = contract > self.contract.unwrap_or_else(first_contract);
        let (kept, stale): (Vec<_>, Vec<_>) = self
            .entries
            .iter()
            .cloned()
            .partition(|(_, entry)| self.problem(entry, report, all_tools).is_none());
        let mut added: Vec<Entry> = Vec::new();
        for row in report.checks.iter().filter(|row| row.verdict.is_breach()) {
            // An entry for all tools that now holds for some passes its reason on to those.
            let earlier = stale
                .iter()
                .find(|(_, entry)| entry.covers(row))
                .map(|(_, entry)| entry.reason.clone());
            let is_covered =
                kept.iter().map(|(_, entry)| entry).chain(&added).any(|entry| entry.covers(row));
            let counts = report.is_severe(row) && row.since <= contract;
            if is_covered || !(counts || earlier.is_some()) {
                continue;
            }
            let is_general = all_tools
                && report
                    .checks
                    .iter()
                    .all(|other| other.id != row.id || other.verdict.is_breach());
            let observed = || one_line(&excerpt(row.observed.as_deref().unwrap_or_default(), 120));
            let reason =
                earlier.unwrap_or_else(|| format!("TODO: say why. Observed: {}", observed()));
            added.push(Entry {
                id: row.id.clone(),
                tool: (!is_general).then(|| row.tool.clone()),
                reason,
            });
        }
        let wanted: Vec<Entry> =
            kept.into_iter().map(|(_, entry)| entry).chain(added.clone()).collect();
        let edited = self.edit(&stale, &added, contract);
        let holds_wanted = parse(&edited, &self.path).is_ok_and(|(named, entries)| {
            named.unwrap_or_else(first_contract) == contract
                && entries.iter().map(|(_, entry)| entry).eq(&wanted)
        });
        // A file in flow style, or in JSON, cannot be edited line by line.
        let rewritten = || {
            let comments = self
                .text
                .lines()
                .filter(|line| line.trim_start().starts_with('#'))
                .map(|line| format!("{}\n", line.trim()));
            comments
                .chain([empty(contract)])
                .chain(wanted.iter().map(|entry| entry.to_yaml("  ")))
                .collect()
        };
        let text: String = if holds_wanted { edited } else { rewritten() };
        if is_raised || !(stale.is_empty() && added.is_empty() && self.path.exists()) {
            files::write(&self.path, &text)?;
            (self.contract, self.entries) = parse(&text, &self.path)?;
            self.text = text;
        }
        let raised =
            if is_raised { format!(", now at contract {contract}") } else { String::new() };
        let is_left_out = |row: &Judgement| {
            row.verdict == Verdict::Warn
                && !report.is_severe(row)
                && !wanted.iter().any(|entry| entry.covers(row))
        };
        let hint = if report.checks.iter().any(is_left_out) {
            "; warnings are added only with --strict"
        } else {
            ""
        };
        Ok(format!(
            "updated {}: {} added, {} removed{raised}{hint}\n",
            one_line(&self.path.display().to_string()),
            added.len(),
            stale.len()
        ))
    }

    /// Drops and appends lines, so that comments and layout stay.
    fn edit(&self, stale: &[Listed], added: &[Entry], contract: u32) -> String {
        let mut edited = String::new();
        let mut dropping = false;
        for (number, line) in (1..).zip(self.text.lines()) {
            if self.entries.iter().any(|(start, _)| *start == number)
                || regex!("^[a-z]").is_match(line)
            {
                dropping = stale.iter().any(|(start, _)| *start == number);
            }
            if !dropping || line.trim_start().starts_with('#') {
                edited.extend([line, "\n"]);
            }
        }
        let first = self
            .entries
            .first()
            .and_then(|(start, _)| self.text.lines().nth(start.saturating_sub(1)));
        let indent = first.map_or("  ", |line| &line[..line.len() - line.trim_start().len()]);
        edited.extend(added.iter().map(|entry| entry.to_yaml(indent)));
        if contract > self.contract.unwrap_or_else(first_contract) {
            edited = naming(contract, &edited);
        }
        if self.text.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited }
    }
}

/// `text` with a `contract` key of this value.
fn naming(contract: u32, text: &str) -> String {
    let key = format!("contract: {contract}");
    let places = [
        (regex!(r"(?m)^contract: *\d+"), key.clone()),
        (regex!(r"(?m)^expected:"), format!("{key}\n$0")),
        (regex!(r"(?m)^ *- "), format!("{key}\nexpected:\n$0")),
    ];
    let place = places.iter().find(|(place, _)| place.is_match(text));
    place.map_or(text.into(), |(place, with)| place.replace(text, with).into())
}

/// The contract, and the entries.
fn parse(text: &str, path: &Path) -> anyhow::Result<(Option<u32>, Vec<Listed>)> {
    let file = path.display().to_string();
    // The list may also stand alone, with no keys around it.
    let first = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#') && *line != "---");
    let contents = if first.is_some_and(|line| line.starts_with(['-', '['])) {
        Contents { expected: yaml::parse(text, &file)?, ..Contents::default() }
    } else {
        yaml::parse::<Option<Contents>>(text, &file)?.unwrap_or_default()
    };
    if let Some(format) = contents.format.filter(|format| *format != FORMAT) {
        bail!(
            "{file}: format: {format} is not known to this shellproof, which reads format {FORMAT}"
        );
    }
    let contract = contents.contract.unwrap_or_else(first_contract);
    ensure!(
        (1..=NEWEST_CONTRACT).contains(&contract),
        "{file}: contract: {contract} is not known to this shellproof, whose newest is {NEWEST_CONTRACT}"
    );
    let entry = |Spanned { value, referenced, .. }: Spanned<Entry>| {
        ensure!(
            !value.reason.trim().is_empty(),
            "{file}:{}: {} needs a reason",
            referenced.line(),
            value.id
        );
        Ok((referenced.line() as usize, value))
    };
    let entries = contents.expected.unwrap_or_default().into_iter().map(entry);
    Ok((contents.contract, entries.collect::<anyhow::Result<_>>()?))
}
