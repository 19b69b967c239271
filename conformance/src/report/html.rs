//! The matrix as one self-contained page, with no script. It opens on each server's areas and main
//! causes; below, an area unfolds into its checks, and a cell opens its evidence.

use super::finding::{Finding, findings};
use super::matrix::{Column, Matrix};
use super::{Judgement, Summary};
use crate::base::inert::inert;
use crate::contract::Verdict;

const MAIN_CAUSES: usize = 3;

/// An area's name, and its checks.
type Area<'a> = (&'a str, Vec<&'a Judgement>);

fn text(raw: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.iter().fold(inert(raw), |text, (character, entity)| text.replace(*character, entity))
}

pub fn render(Matrix { columns, areas }: &Matrix) -> String {
    let heading = |(area, _): &Area| format!("<th scope=col>{}</th>", text(area));
    let run = |column: &Column| {
        let (title, run) = (text(&column.title()), text(&column.report.provenance()));
        format!("<li>{title} <code>{}</code> <small>{run}</small></li>\n", text(column.tool))
    };
    let numbered = || columns.iter().enumerate();
    let panels = numbered().flat_map(|(place, column)| {
        areas
            .iter()
            .flat_map(|area| rows_of(column, area))
            .map(move |row| panel(place, column, row))
    });
    format!(
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>shellproof: checks by server</title>\n<style>\n{}</style>\n\
         <h1>Checks by server</h1>\n\
         <p>Rows passed, of those that applied. Choose an area for its checks, or a cause for its fix.</p>\n\
         <table class=overview>\n<thead><tr><th scope=col>server</th>{}</tr></thead>\n{}</table>\n\
         <h2>Every check</h2>\n{}<h2>The runs</h2>\n<ul>\n{}</ul>\n{}</html>\n",
        include_str!("matrix.css"),
        areas.iter().map(heading).collect::<String>(),
        numbered().map(|(place, column)| overview(place, column, areas)).collect::<String>(),
        areas.iter().map(|area| checks_of(area, columns)).collect::<String>(),
        columns.iter().map(run).collect::<String>(),
        panels.collect::<String>(),
    )
}

fn rows_of<'a>(column: &Column<'a>, (_, checks): &Area) -> Vec<&'a Judgement> {
    checks.iter().filter_map(|check| column.rows.get(&*check.id).copied()).collect()
}

/// One server: a cell for each area, and under them its main causes.
fn overview(place: usize, column: &Column, areas: &[Area]) -> String {
    let cell = |area: &Area| {
        let rows = rows_of(column, area);
        let worst = rows.iter().map(|row| row.verdict).min_by_key(|verdict| verdict.weight());
        let Some(worst) = worst.filter(|worst| *worst != Verdict::Skip) else {
            return "<td class=skip>–</td>".into();
        };
        let summary = Summary::of(rows.iter().copied());
        let (name, applied) = (text(area.0), rows.len() - summary.skip);
        format!(
            "<td><a class={worst} href=\"#area-{name}\" title=\"{summary}\"><span>{name} </span>{}/{applied}</a></td>",
            summary.pass
        )
    };
    let rows = areas.iter().flat_map(|area| rows_of(column, area));
    let found = findings(column.report, rows.filter(|row| row.verdict.is_breach()));
    let button = |finding: &Finding| {
        format!(
            "<button popovertarget=\"{}\"><b class={}>{}</b> {}</button>",
            panel_id(place, finding.lead()),
            finding.lead().verdict,
            finding.rows.len(),
            text(&finding.headline().replace('`', ""))
        )
    };
    let (main, rest) = found.split_at(found.len().min(MAIN_CAUSES));
    let mut causes: String = main.iter().map(button).collect();
    if !rest.is_empty() {
        let buttons: String = rest.iter().map(button).collect();
        causes += &format!("<details><summary>{} more</summary>{buttons}</details>", rest.len());
    }
    format!(
        "<tbody><tr><th scope=rowgroup rowspan=2>{}<small>{} · {}</small></th>{}</tr>\n\
         <tr><td class=causes colspan={}>{causes}</td></tr></tbody>\n",
        text(&column.title()),
        text(column.tool),
        column.summary(),
        areas.iter().map(cell).collect::<String>(),
        areas.len(),
    )
}

/// A link to the table unfolds it.
fn checks_of((area, checks): &Area, columns: &[Column]) -> String {
    let heading = |column: &Column| {
        let name = text(&column.report.server.name);
        format!("<th scope=col>{name}<small>{}</small></th>", text(column.tool))
    };
    let line = |check: &&Judgement| {
        let cell = |(place, column): (usize, &Column)| match column.rows.get(&*check.id) {
            Some(row) => format!(
                "<td><button class={0} popovertarget=\"{1}\">{0}</button></td>",
                row.verdict,
                panel_id(place, row)
            ),
            None => "<td><small>not run</small></td>".into(),
        };
        format!(
            "<tr><th scope=row title=\"{}\">{} <small>{}</small></th>{}</tr>\n",
            text(&check.requirement),
            text(check.id.split_once('/').map_or(&*check.id, |(_, name)| name)),
            check.level,
            columns.iter().enumerate().map(cell).collect::<String>()
        )
    };
    format!(
        "<details class=area><summary>{0}</summary><div id=\"area-{0}\"><table>\n\
         <thead><tr><th scope=col>check</th>{1}</tr></thead>\n<tbody>\n{2}</tbody></table></div></details>\n",
        text(area),
        columns.iter().map(heading).collect::<String>(),
        checks.iter().map(line).collect::<String>(),
    )
}

fn panel_id(place: usize, row: &Judgement) -> String {
    format!("{place}/{}", text(&row.id))
}

fn panel(place: usize, column: &Column, row: &Judgement) -> String {
    let part = |(label, content): (&str, String)| {
        format!("<dt>{label}</dt><dd class={label}>{}</dd>", text(&content))
    };
    format!(
        "<div popover id=\"{0}\"><button popovertarget=\"{0}\" popovertargetaction=hide>Close</button>\
         <h2><span class={1}>{1}</span> {2}</h2><p>{3} <code>{4}</code></p><dl>{5}</dl></div>\n",
        panel_id(place, row),
        row.verdict,
        text(&row.id),
        text(&column.title()),
        text(column.tool),
        row.evidence().into_iter().map(part).collect::<String>(),
    )
}
