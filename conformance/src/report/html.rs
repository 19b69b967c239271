//! The matrix as one self-contained page. A cell opens its evidence, with no script.

use super::Judgement;
use super::matrix::{Column, Matrix};
use crate::base::inert::inert;

fn text(raw: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.iter().fold(inert(raw), |text, (character, entity)| text.replace(*character, entity))
}

pub fn render(Matrix { columns, areas }: &Matrix) -> String {
    let heading = |column: &Column| {
        let server = &column.report.server;
        let tool = text(column.tool);
        format!(
            "<th scope=col>{}<small>{} · {tool}</small></th>",
            text(&server.name),
            text(&server.version)
        )
    };
    let card = |column: &Column| {
        let title = text(&column.report.title());
        let tool = text(column.tool);
        let run = text(&column.report.provenance());
        format!(
            "<li><b>{title}</b> <code>{tool}</code><p>{}</p><small>{run}</small></li>\n",
            column.summary()
        )
    };
    let mut body = String::new();
    let mut panels = String::new();
    let mut cells = 0;
    for (area, checks) in areas {
        body += &format!(
            "<tr class=area><th scope=rowgroup>{}</th><td colspan={}></td></tr>\n",
            text(area),
            columns.len()
        );
        for check in checks {
            let name = check.id.split_once('/').map_or(&*check.id, |(_, name)| name);
            body += &format!(
                "<tr><th scope=row title=\"{}\">{} <small>{}</small></th>",
                text(&check.requirement),
                text(name),
                check.level
            );
            for column in columns {
                let Some(row) = column.rows.get(&*check.id) else {
                    body += "<td><small>not run</small></td>";
                    continue;
                };
                cells += 1;
                body += &format!(
                    "<td><button class={0} popovertarget=e{cells}>{0}</button></td>",
                    row.verdict
                );
                panels += &panel(cells, column, row);
            }
            body += "</tr>\n";
        }
    }
    format!(
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>shellproof: checks by server</title>\n<style>\n{}</style>\n\
         <h1>Checks by server</h1>\n<ul>\n{}</ul>\n<p>Choose a cell to see its evidence.</p>\n\
         <main><table>\n<thead><tr><th scope=col>check</th>{}</tr></thead>\n<tbody>\n{body}</tbody>\n</table></main>\n\
         {panels}</html>\n",
        include_str!("matrix.css"),
        columns.iter().map(card).collect::<String>(),
        columns.iter().map(heading).collect::<String>(),
    )
}

fn panel(number: usize, column: &Column, row: &Judgement) -> String {
    let part = |(label, content): (&str, String)| {
        format!("<dt>{label}</dt><dd class={label}>{}</dd>", text(&content))
    };
    format!(
        "<div popover id=e{number}><button popovertarget=e{number} popovertargetaction=hide>Close</button>\
         <h2><span class={0}>{0}</span> {1}</h2><p>{2} <code>{3}</code></p><dl>{4}</dl></div>\n",
        row.verdict,
        text(&row.id),
        text(&column.report.title()),
        text(column.tool),
        row.evidence().into_iter().map(part).collect::<String>(),
    )
}
