//! The report as people read it in a terminal or a CI log.

use anstyle::{AnsiColor, Style};

use super::finding::Finding;
use super::{Judgement, Report, Summary};
use crate::base::excerpt::excerpt;
use crate::base::inert::one_line;
use crate::contract::{Verdict, area_of};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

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

pub fn body(report: &Report, is_verbose: bool) -> String {
    let mut page = String::from("\n");
    for area in report.checks.chunk_by(|a, b| area_of(&a.id) == area_of(&b.id)) {
        let worst = area.iter().map(|row| row.verdict).min_by_key(|verdict| verdict.weight());
        let style = colour(worst.unwrap_or(Verdict::Skip));
        let skips = if is_verbose { String::new() } else { reasons_to_skip(area) };
        page +=
            &format!("{style}{:<12}{style:#} {}{skips}\n", area_of(&area[0].id), Summary::of(area));
        page += &remarks(report, area, is_verbose);
    }
    let findings = report.findings();
    for finding in &findings {
        page += &block(finding, is_verbose);
    }
    for stale in &report.stale_expectations {
        let style = colour(if stale.advisory { Verdict::Warn } else { Verdict::Fail });
        page += &format!("\n{style}STALE{style:#} {}\n", one_line(&stale.to_string()));
    }
    if !report.stale_expectations.is_empty() {
        page += "      remove what is stale, or run with --update-expected\n";
    }
    if let Some(worst) = findings.first().filter(|_| !is_verbose) {
        page += &next_steps(worst.lead());
    }
    let is_fine = !report.fails()
        && report.undecided() == 0
        && !report.partial
        && report.shortfall().is_none();
    let style = colour(if is_fine { Verdict::Pass } else { Verdict::Fail });
    let seconds = report.duration_ms as f64 / 1000.0;
    let verdict = format!("{} {}", one_line(&report.title()), report.conclusion());
    page.extend(report.best_step().map(|step| format!("\n{}", one_line(&step))));
    page += &format!("\nThis run {}.", report.coverage());
    page + &format!("\nResult: {style}{verdict}{style:#}: {} in {seconds:.1} s\n", report.summary)
}

fn block(finding: &Finding, is_verbose: bool) -> String {
    let title = format!(": {}", one_line(&finding.title()));
    if !is_verbose {
        return entry(finding.lead(), &title, &finding.summary());
    }
    let others = finding.rows[1..].iter().map(|row| {
        let mut evidence = row.evidence();
        evidence.retain(|(label, _)| *label != "fix");
        entry(row, "", &evidence)
    });
    entry(finding.lead(), &title, &finding.lead().evidence()) + &others.collect::<String>()
}

fn entry(row: &Judgement, title: &str, parts: &[(&str, String)]) -> String {
    let style = colour(if row.verdict == Verdict::Skip { Verdict::Fail } else { row.verdict });
    let verdict = row.verdict.to_string().to_uppercase();
    let (id, tool) = (one_line(&row.id), one_line(&row.tool));
    format!("\n{style}{verdict}{style:#} {id} [{tool}]{BOLD}{title}{BOLD:#}\n{}", labelled(parts))
}

fn labelled(parts: &[(&str, String)]) -> String {
    let part = |(label, text): &(&str, String)| {
        // The bar keeps a server's line from passing for one of ours, or for a CI command.
        let text = text.lines().map(one_line).collect::<Vec<_>>().join("\n         | ");
        format!("  {DIM}{label:<9}{DIM:#}{text}\n")
    };
    parts.iter().map(part).collect()
}

fn next_steps(worst: &Judgement) -> String {
    let subject = worst.cause.as_ref().unwrap_or(&worst.id);
    let explain =
        ("explain", format!("shellproof explain {subject} --lang node    # or python, go or rust"));
    let rerun = worst.rerun.clone().map(|rerun| ("rerun", rerun));
    let steps: Vec<_> = [explain].into_iter().chain(rerun).collect();
    format!(
        "\nStart with the first; --verbose has the evidence for every row.\n{}",
        labelled(&steps)
    )
}

fn reasons_to_skip(area: &[Judgement]) -> String {
    let mut reasons: Vec<String> = Vec::new();
    for row in area.iter().filter(|row| row.verdict == Verdict::Skip) {
        let blocker = row.blocked_by.as_ref().map(|id| format!("{id} fails first"));
        let reason = blocker.unwrap_or_else(|| one_line(&excerpt(&row.gist(), 120)));
        let wording = |reason: &str| reason.replace(|it: char| it.is_ascii_digit(), "");
        if reasons.iter().all(|other| wording(other) != wording(&reason)) {
            reasons.push(reason);
        }
    }
    if reasons.is_empty() {
        String::new()
    } else {
        format!(" {DIM}({}){DIM:#}", reasons.join("; "))
    }
}

/// A line for each note and each known breach, and for each skip if verbose. Rows that say the
/// same thing are joined.
fn remarks(report: &Report, area: &[Judgement], is_verbose: bool) -> String {
    let mut groups: Vec<((Verdict, String), Vec<&Judgement>)> = Vec::new();
    for row in area {
        let remark = match (row.verdict, row.excuse(), &row.note) {
            (Verdict::Pass, _, Some(note)) => excerpt(&format!(": {note}"), 240),
            (Verdict::Skip, ..) if is_verbose => {
                let enable = row.enable.as_ref().map(|step| format!(". {step}"));
                format!(": {}{}", excerpt(&row.gist(), 240), enable.unwrap_or_default())
            }
            (_, Some(reason), _) => excerpt(&format!(": expected: {reason}"), 240),
            _ => continue,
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
        format!("  {style}{verdict:<5}{style:#} {}\n", one_line(&format!("{names}{remark}")))
    };
    groups.iter().map(line).collect()
}
