//! What a reader is told: the rows that are news, grouped by their cause, worst first.

use std::collections::HashMap;

use super::cause::{self, Cause};
use super::{Judgement, Report};
use crate::base::excerpt::excerpt;
use crate::base::regex;
use crate::contract::Verdict;

/// Breaches with one cause, or rows that were undecided or newly skipped for one reason.
pub struct Finding<'a> {
    /// The first is the worst and the most telling.
    pub rows: Vec<&'a Judgement>,
    /// Whether the run does not pass because of it.
    pub counts: bool,
}

pub fn findings<'a>(
    report: &Report,
    rows: impl IntoIterator<Item = &'a Judgement>,
) -> Vec<Finding<'a>> {
    let counts = |row: &Judgement| report.counts_against(row) || row.is_undecided();
    let weight = |row: &Judgement| (!counts(row), row.verdict.weight());
    let mut places = HashMap::new();
    let mut groups: Vec<Vec<&Judgement>> = Vec::new();
    for row in rows {
        let place = *places.entry(key_of(row)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(row);
    }
    for rows in &mut groups {
        let cause = rows[0].cause.as_deref().and_then(cause::named);
        let rank = |row: &Judgement| cause.and_then(|cause| cause.rank_of(&row.id));
        rows.sort_by_cached_key(|row| (weight(row), rank(row).unwrap_or(usize::MAX)));
    }
    groups.sort_by_key(|rows| (weight(rows[0]), std::cmp::Reverse(rows.len())));
    groups.into_iter().map(|rows| Finding { counts: counts(rows[0]), rows }).collect()
}

fn key_of(row: &Judgement) -> String {
    row.cause.clone().unwrap_or_else(|| {
        let reason = excerpt(row.reason.as_deref().unwrap_or(&row.id), 120);
        // Durations and scratch folders differ from row to row.
        format!("{} {}", row.verdict, regex!(r"/\S+|\d+").replace_all(&reason, ""))
    })
}

impl Report {
    pub fn findings(&self) -> Vec<Finding<'_>> {
        findings(self, self.checks.iter().filter(|row| row.is_news()))
    }
}

impl Finding<'_> {
    pub fn lead(&self) -> &Judgement {
        self.rows[0]
    }

    fn cause(&self) -> Option<&'static Cause> {
        self.lead().cause.as_deref().and_then(cause::named)
    }

    /// The headline, and the name under which `explain` knows it.
    pub fn title(&self) -> String {
        self.headline() + &self.cause().map(|cause| format!(" ({})", cause.id)).unwrap_or_default()
    }

    /// What is wrong; or, where no rule says, what ought to be so.
    pub fn headline(&self) -> String {
        let lead = self.lead();
        match (self.cause(), lead.verdict) {
            (Some(cause), _) => cause.title.clone(),
            (None, Verdict::Error) => "Could not be decided".into(),
            (None, Verdict::Skip) => "No longer checked".into(),
            (None, _) => format!("Not met: {}", lead.requirement),
        }
    }

    /// The fix, one piece of evidence, and the other rows by name. Not yet made inert.
    pub fn summary(&self) -> Vec<(&'static str, String)> {
        let lead = self.lead();
        let standing: Vec<String> = lead.standing().collect();
        let parts = [
            ("fix", lead.fix.clone()),
            ("era", lead.eras_in_words()),
            ("seen in", lead.seen_in.clone()),
            ("command", lead.command.clone()),
            ("reason", lead.reason.clone()),
            ("enable", lead.enable.clone()),
            ("expected", lead.expected.clone()),
            ("observed", lead.observed.clone()),
            ("history", lead.history_in_words()),
            ("stderr", lead.stderr.as_deref().filter(|_| lead.got_no_result()).map(last_lines)),
            ("note", (!standing.is_empty()).then(|| standing.join("; "))),
            ("also", self.others()),
        ];
        parts.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
    }

    fn others(&self) -> Option<String> {
        let lead = self.lead();
        let mut others = self.rows[1..].to_vec();
        others.sort_by_key(|row| &row.id);
        let name = |same: &[&Judgement]| match same {
            [row] if row.id == lead.id || row.tool != lead.tool => {
                format!("{} [{}]", row.id, row.tool)
            }
            _ => same[0].id.clone(),
        };
        let names: Vec<String> = others.chunk_by(|a, b| a.id == b.id).map(name).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }
}

/// Where a crash says what it was.
fn last_lines(log: &str) -> String {
    let lines: Vec<&str> = log.lines().collect();
    lines[lines.len().saturating_sub(12)..].join("\n")
}
