//! `shellproof explain`: a row, an area, a cause or a saved report.

use anyhow::bail;

use super::code::{self, Language};
use super::options::ExplainOptions;
use crate::base::console::print;
use crate::base::words::did_you_mean;
use crate::checks::{self, Check};
use crate::contract::area_of;
use crate::report::Report;
use crate::report::cause::{self, Cause};
use crate::report::terminal::{self, BOLD, DIM};

pub fn explain(ExplainOptions { subject, lang, verbose }: &ExplainOptions) -> anyhow::Result<()> {
    let checks = checks::all();
    let those = |wanted: &dyn Fn(&str) -> bool| -> Vec<&Check> {
        checks.iter().filter(|check| wanted(&check.id)).collect()
    };
    let named = those(&|id| id == subject || area_of(id) == subject.trim_end_matches('/'));
    let (page, rows) = if let Some(cause) = cause::named(subject) {
        let rows = those(&|id| cause.rank_of(id).is_some());
        (of_cause(cause, &rows), rows)
    } else if !named.is_empty() {
        (named.iter().map(|check| of_row(check)).collect::<Vec<_>>().join("\n"), named)
    } else if subject.ends_with(".json") {
        let report = Report::load(subject.as_ref())?;
        let page = terminal::heading(&report) + &terminal::body(&report, *verbose);
        let leads: Vec<String> = report.findings().iter().map(|it| it.lead().id.clone()).collect();
        (page, those(&|id| leads.iter().any(|lead| lead == id)))
    } else {
        let by_name = checks.iter().find(|check| check.id.ends_with(&format!("/{subject}")));
        let ids = checks.iter().flat_map(|check| [&check.id, area_of(&check.id)]);
        let names = ids.chain(cause::catalogue().iter().map(|cause| &*cause.id));
        let nearest = did_you_mean(by_name.map_or(subject, |check| &check.id), names);
        bail!("no check, area or cause {subject} (see `shellproof list`){nearest}");
    };
    let ids: Vec<&str> = rows.iter().map(|check| &*check.id).collect();
    print(&(page + &lang.map(|language| code_for(&ids, language)).unwrap_or_default()));
    Ok(())
}

fn of_row(check @ Check { id, requirement, why, fix, .. }: &Check) -> String {
    let mut page = format!(
        "{BOLD}{id}{BOLD:#} ({})\n\n{requirement}\n\n\
         {BOLD}Why it matters:{BOLD:#} {why}\n{BOLD}The usual fix:{BOLD:#} {fix}\n",
        check.kind()
    );
    let causes = cause::catalogue().iter().filter(|cause| cause.rank_of(id).is_some());
    let causes: Vec<&str> = causes.map(|cause| &*cause.id).collect();
    if !causes.is_empty() {
        page += &format!("{BOLD}Causes that it can show:{BOLD:#} {}\n", causes.join(", "));
    }
    page
}

fn of_cause(Cause { id, title, fix, .. }: &Cause, rows: &[&Check]) -> String {
    let row =
        |Check { id, requirement, why, .. }: &&Check| format!("  {id}: {requirement} {why}\n");
    format!(
        "{BOLD}{id}{BOLD:#}: {title}.\n\n{BOLD}The fix:{BOLD:#} {fix}\n\n\
         {BOLD}The rows that show it:{BOLD:#}\n{}",
        rows.iter().map(row).collect::<String>()
    )
}

fn code_for(ids: &[&str], language: Language) -> String {
    let pieces = code::meeting(ids, language);
    if pieces.is_empty() {
        let has_rust = !code::meeting(ids, Language::Rust).is_empty();
        let hint = if has_rust { "; --lang rust has some" } else { "" };
        return format!("\nThere is no code to show for this{hint}.\n");
    }
    let comment = if language == Language::Python { "#" } else { "//" };
    let of_file = |same: &[(&str, String)]| {
        let code: Vec<&str> = same.iter().map(|(_, code)| &**code).collect();
        format!("\n{DIM}{comment} From {}{DIM:#}\n\n{}\n", same[0].0, code.join("\n\n"))
    };
    pieces.chunk_by(|a, b| a.0 == b.0).map(of_file).collect()
}
