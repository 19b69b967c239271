//! Annotations for GitHub Actions.

use super::Report;
use crate::base::inert::inert;

pub fn annotations(report: &Report) -> String {
    let rows = report.checks.iter().filter(|row| row.is_news()).map(|row| {
        let kind =
            if report.counts_against(row) || row.is_undecided() { "error" } else { "warning" };
        let message = format!(
            "{}\n{}\n{}",
            row.requirement,
            row.gist(),
            row.rerun.as_deref().unwrap_or_default()
        );
        command(kind, &format!("{} [{}]", row.id, row.tool), &message)
    });
    let stale = report.stale_expectations.iter().map(|stale| {
        command(
            if stale.advisory { "warning" } else { "error" },
            &format!("stale expectation {}", stale.id),
            &format!("{}: {}", stale.place, stale.problem),
        )
    });
    rows.chain(stale).collect()
}

fn command(kind: &str, title: &str, message: &str) -> String {
    let escape = |text: &str| inert(text).replace('%', "%25").replace('\n', "%0A");
    format!(
        "::{kind} title={}::{}\n",
        escape(title).replace(':', "%3A").replace(',', "%2C"),
        escape(message)
    )
}
