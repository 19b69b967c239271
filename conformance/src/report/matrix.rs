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
}
