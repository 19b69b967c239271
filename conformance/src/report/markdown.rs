//! Markdown: one run's job summary, and the matrix of several.

use super::finding::Finding;
use super::judgement::plain_text;
use super::matrix::Matrix;
use super::{Judgement, Report, Summary};
use crate::base::inert::one_line;
use crate::base::regex;
use crate::contract::{Verdict, area_of};

/// GitHub drops a job summary of more than 1 MiB.
const ROOM_FOR_EVIDENCE: usize = 900 << 10;

/// Text that stays text in a heading, a sentence or a table cell.
fn text(raw: &str) -> String {
    let line = one_line(raw);
    let marked = regex!(r"[\\`*_\[\]|~#$!]").replace_all(&line, r"\$0");
    let escaped = marked.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    // An empty comment keeps an address or a mention from becoming a link.
    escaped.replace("://", ":<!-- -->//").replace("www.", "www<!-- -->.").replace('@', "@<!-- -->")
}

fn fenced(inert: &str) -> String {
    let longest = regex!("`+").find_iter(inert).map(|run| run.len()).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{inert}{fence}\n")
}

fn table_row(cells: impl IntoIterator<Item = String>) -> String {
    cells.into_iter().fold("|".to_owned(), |row, cell| format!("{row} {cell} |")) + "\n"
}

fn counts_table(
    first_headings: &[&str],
    rows: impl Iterator<Item = (Vec<String>, Summary)>,
) -> String {
    let headings = first_headings.iter().chain(&["pass", "fail", "warn", "error", "skip"]);
    let rule = format!("|{}{}\n", "---|".repeat(first_headings.len()), "--:|".repeat(5));
    let row =
        |(first, it): (Vec<String>, Summary)| {
            table_row(first.into_iter().chain(
                [it.pass, it.fail, it.warn, it.error, it.skip].map(|count| count.to_string()),
            ))
        };
    [table_row(headings.map(|heading| heading.to_string())), rule]
        .into_iter()
        .chain(rows.map(row))
        .collect()
}

fn section(finding: &Finding, is_verbose: bool, has_room: bool) -> String {
    let lead = finding.lead();
    let mut parts = finding.summary();
    parts.retain(|(label, _)| *label != "fix");
    parts.extend(lead.rerun.clone().map(|rerun| ("rerun", rerun)));
    let in_full = |row: &&Judgement| {
        format!(
            "{} ({})\n\n{}",
            text(&row.id),
            text(&row.tool),
            fenced(&plain_text(&row.evidence()))
        )
    };
    let evidence = match (has_room, is_verbose) {
        (false, _) => "See the JSON report.\n".into(),
        (true, false) => fenced(&plain_text(&parts)),
        (true, true) => finding.rows.iter().map(in_full).collect::<Vec<_>>().join("\n"),
    };
    let fix = lead.fix.as_deref().map(|fix| format!("**Fix:** {}\n\n", own_text(fix)));
    format!(
        "\n### {}: {} ({})\n\n{}\n\n{}{evidence}",
        lead.verdict,
        text(&lead.id),
        text(&lead.tool),
        own_text(&finding.title()),
        fix.unwrap_or_default()
    )
}

/// As `text`, for our own sentences, which have `code` in them.
fn own_text(raw: &str) -> String {
    let span =
        |(index, span)| if index % 2 == 0 { text(span) } else { format!("`{}`", one_line(span)) };
    raw.split('`').enumerate().map(span).collect()
}

pub fn summary(report: &Report, is_verbose: bool) -> String {
    let mut page = format!(
        "## {} {}\n\n{}; {}. {}.\n\n",
        text(&report.title()),
        report.conclusion(),
        report.summary,
        report.coverage(),
        text(&report.provenance())
    );
    page.extend(report.unchecked().map(|line| format!("{}.\n\n", text(&line))));
    page.extend(report.best_step().map(|step| format!("{}\n\n", own_text(&step))));
    let areas = report.checks.chunk_by(|a, b| area_of(&a.id) == area_of(&b.id));
    page += &counts_table(
        &["area"],
        areas.map(|rows| (vec![area_of(&rows[0].id).into()], Summary::of(rows))),
    );
    for stale in &report.stale_expectations {
        page += &format!("\n**Stale expectation:** {}\n", text(&stale.to_string()));
    }
    for finding in report.findings() {
        let whole = section(&finding, is_verbose, true);
        let has_room = page.len() + whole.len() < ROOM_FOR_EVIDENCE;
        page += &if has_room { whole } else { section(&finding, is_verbose, false) };
    }
    let known = report.checks.iter().filter_map(|row| Some([&row.id, &row.tool, row.excuse()?]));
    let known: String = known.map(|cells| table_row(cells.map(text))).collect();
    if !known.is_empty() {
        page += &format!(
            "\n### Expected failures\n\n| check | tool | reason |\n|---|---|---|\n{known}"
        );
    }
    page
}

pub fn matrix(Matrix { columns, areas }: &Matrix) -> String {
    let totals = columns.iter().map(|column| {
        let cells = [&column.title(), column.tool, &column.report.provenance()];
        (cells.map(text).into(), column.summary())
    });
    let mut page = counts_table(&["server", "tool", "run"], totals);
    if areas.is_empty() {
        return page + "\nNo verdict differs.\n";
    }
    let headings: Vec<String> = columns
        .iter()
        .map(|it| format!("{} ({})", text(&it.report.server.name), text(it.tool)))
        .collect();
    for (area, checks) in areas {
        page += &format!("\n## {}\n\n", text(area));
        page += &table_row(["check".into(), "level".into()].into_iter().chain(headings.clone()));
        page += &format!("|---|---|{}\n", ":-:|".repeat(columns.len()));
        for check in checks {
            let cells = columns.iter().map(|column| {
                match column.rows.get(&*check.id).map(|row| row.verdict) {
                    Some(verdict @ (Verdict::Fail | Verdict::Error)) => format!("**{verdict}**"),
                    Some(Verdict::Warn) => "*warn*".into(),
                    Some(verdict) => verdict.to_string(),
                    None => "not run".into(),
                }
            });
            page += &table_row([text(&check.id), check.level.to_string()].into_iter().chain(cells));
        }
    }
    page
}
