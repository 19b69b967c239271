//! The report as people read it in a terminal or a CI log.

use anstyle::{AnsiColor, Style};

use super::judgement::EXCHANGE;
use super::{Judgement, Report, Summary};
use crate::base::excerpt::excerpt;
use crate::base::inert::one_line;
use crate::contract::{Verdict, area_of};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
/// The JSON report has more of the exchange.
const EXCHANGE_LINES: usize = 3;

fn colour(verdict: Verdict) -> Style {
    let colour = match verdict {
        Verdict::Pass => AnsiColor::Green,
        Verdict::Fail | Verdict::Error => AnsiColor::Red,
        Verdict::Warn => AnsiColor::Yellow,
        Verdict::Skip => return DIM,
    };
    colour.on_default().bold()
}

pub fn heading(report: &Report) -> String {
    let mut page = format!(
        "Checking {BOLD}{}{BOLD:#} ({})\n",
        one_line(&report.title()),
        one_line(&report.provenance())
    );
    for tool in &report.tools {
        let notes: Vec<String> = tool.notes.iter().map(|note| one_line(note)).collect();
        let separator = if notes.len() > 1 { "\n    " } else { " " };
        page += &format!(
            "  tool {BOLD}{}{BOLD:#}:{separator}{}\n",
            one_line(&tool.name),
            notes.join(separator)
        );
    }
    page.extend(report.unchecked().map(|line| format!("  {}\n", one_line(&line))));
    page
}

pub fn body(report: &Report) -> String {
    let mut page: String = report.checks.iter().filter(|row| row.is_news()).map(in_full).collect();
    page.push('\n');
    for area in report.checks.chunk_by(|a, b| area_of(&a.id) == area_of(&b.id)) {
        let by_weight = [Verdict::Fail, Verdict::Error, Verdict::Warn, Verdict::Pass];
        let worst =
            by_weight.into_iter().find(|verdict| area.iter().any(|row| row.verdict == *verdict));
        let style = colour(worst.unwrap_or(Verdict::Skip));
        page += &format!("{style}{:<12}{style:#} {}\n", area_of(&area[0].id), Summary::of(area));
        page += &remarks(report, area);
    }
    for stale in &report.stale_expectations {
        let style = colour(if stale.advisory { Verdict::Warn } else { Verdict::Fail });
        let entry = one_line(&format!("{} ({}): {}", stale.id, stale.place, stale.problem));
        page += &format!(
            "\n{style}STALE{style:#} {entry}\n      remove the entry, or run with --update-expected\n"
        );
    }
    let is_fine = !report.fails() && report.undecided() == 0;
    let style = colour(if is_fine { Verdict::Pass } else { Verdict::Fail });
    let seconds = report.duration_ms as f64 / 1000.0;
    let verdict = format!("{} {}", one_line(&report.title()), report.conclusion());
    page + &format!("\nResult: {style}{verdict}{style:#}: {} in {seconds:.1} s\n", report.summary)
}

fn in_full(row: &Judgement) -> String {
    let style = colour(row.verdict);
    let verdict = row.verdict.to_string().to_uppercase();
    let mut page =
        format!("\n{style}{verdict}{style:#} {BOLD}{}{BOLD:#} [{}]\n", row.id, one_line(&row.tool));
    for (label, text) in row.evidence() {
        let lines: Vec<String> = match label {
            EXCHANGE => row.exchange[row.exchange.len().saturating_sub(EXCHANGE_LINES)..].to_vec(),
            _ => text.lines().map(String::from).collect(),
        };
        // The bar keeps a server's line from passing for one of ours, or for a CI command.
        let text =
            lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n         | ");
        page += &format!("  {DIM}{label:<9}{DIM:#}{text}\n");
    }
    page
}

/// A line for everything but a plain pass, with rows that say the same thing joined.
fn remarks(report: &Report, area: &[Judgement]) -> String {
    let mut groups: Vec<((Verdict, String), Vec<&Judgement>)> = Vec::new();
    for row in area {
        let remark = match (row.verdict, &row.expected_failure, &row.note) {
            (Verdict::Pass, _, None) => continue,
            (Verdict::Pass, _, Some(note)) => format!(": {note}"),
            (Verdict::Skip, ..) => format!(": {}", row.gist()),
            (_, Some(reason), _) => format!(": expected: {reason}"),
            _ => String::new(),
        };
        let key = (row.verdict, remark);
        match groups.iter_mut().find(|(other, _)| *other == key) {
            Some((_, rows)) => rows.push(row),
            None => groups.push((key, vec![row])),
        }
    }
    let line = |((verdict, remark), rows): &((Verdict, String), Vec<&Judgement>)| {
        let name = |same: &[&Judgement]| {
            let name = same[0].id.split_once('/').map_or(&*same[0].id, |(_, name)| name);
            let tools: Vec<&str> = same.iter().map(|row| row.tool.as_str()).collect();
            if tools.len() == report.tools.len() {
                name.into()
            } else {
                format!("{name} [{}]", tools.join(", "))
            }
        };
        let names: Vec<String> = rows.chunk_by(|a, b| a.id == b.id).map(name).collect();
        let names = if rows.len() == area.len() && names.len() > 3 {
            "all".into()
        } else {
            names.join(", ")
        };
        let style = colour(*verdict);
        format!(
            "  {style}{verdict:<5}{style:#} {}\n",
            one_line(&format!("{names}{}", excerpt(remark, 240)))
        )
    };
    groups.iter().map(line).collect()
}
