//! Checks by server, from several reports.

use std::collections::{HashMap, HashSet};

use super::{Judgement, Report, Summary};
use crate::contract::area_of;

/// One tool of one run.
pub struct Column<'a> {
    pub report: &'a Report,
    pub tool: &'a str,
    pub rows: HashMap<&'a str, &'a Judgement>,
}

impl Column<'_> {
    pub fn title(&self) -> String {
        self.report.title() + if self.report.partial { " (partial)" } else { "" }
    }

    pub fn summary(&self) -> Summary {
        Summary { expected: 0, ..Summary::of(self.rows.values().copied()) }
    }
}

pub struct Matrix<'a> {
    pub columns: Vec<Column<'a>>,
    /// Each area, with one row that stands for each of its checks.
    pub areas: Vec<(&'a str, Vec<&'a Judgement>)>,
}

impl<'a> Matrix<'a> {
    /// `known` has the ids of the contract's rows, in order.
    pub fn of(reports: &'a [Report], known: &[String]) -> Self {
        let mut columns = Vec::new();
        let mut checks = Vec::new();
        let mut seen = HashSet::new();
        for report in reports {
            let mut places = HashMap::new();
            for row in &report.checks {
                let place = *places.entry(&row.tool).or_insert_with(|| {
                    columns.push(Column { report, tool: &row.tool, rows: HashMap::new() });
                    columns.len() - 1
                });
                columns[place].rows.insert(&row.id, row);
                checks.extend(seen.insert(&row.id).then_some(row));
            }
        }
        // The contract's order, whichever checks each run had; unknown ones follow their area.
        checks.sort_by_cached_key(|row: &&Judgement| {
            let place = |wanted: &dyn Fn(&str) -> bool| {
                known.iter().position(|id| wanted(id)).unwrap_or(usize::MAX)
            };
            (
                place(&|id| area_of(id) == area_of(&row.id)),
                area_of(&row.id).to_owned(),
                place(&|id| id == row.id),
            )
        });
        let areas = checks.chunk_by(|a, b| area_of(&a.id) == area_of(&b.id));
        Self { columns, areas: areas.map(|rows| (area_of(&rows[0].id), rows.to_vec())).collect() }
    }

    /// Drops the checks that have one verdict throughout. Where every run has the same tools,
    /// each tool is compared with itself alone.
    pub fn keep_changes(&mut self) {
        let Self { columns, areas } = self;
        let runs = columns.chunk_by(|a, b| std::ptr::eq(a.report, b.report)).count();
        let is_in_every_run =
            |it: &Column| columns.iter().filter(|other| other.tool == it.tool).count() == runs;
        let by_tool = columns.iter().all(is_in_every_run);
        for (_, checks) in areas.iter_mut() {
            checks.retain(|check| {
                let verdict = |column: &Column| column.rows.get(&*check.id).map(|row| row.verdict);
                let differ = |a: &Column, b: &Column| {
                    (!by_tool || a.tool == b.tool) && verdict(a) != verdict(b)
                };
                columns.iter().any(|a| columns.iter().any(|b| differ(a, b)))
            });
        }
        areas.retain(|(_, checks)| !checks.is_empty());
    }
}
