//! Annotations for GitHub Actions: one for each cause.

use super::Report;
use super::finding::Finding;
use crate::base::inert::inert;

/// GitHub keeps this many of each kind for a step, and drops the rest in silence.
const MOST_OF_A_KIND: usize = 10;

struct Annotation {
    title: String,
    message: String,
}

pub fn annotations(report: &Report) -> String {
    let findings = report.findings();
    let of_kind = |(kind, counts): (&str, bool)| {
        let found = findings.iter().filter(|it| it.counts == counts).map(of_finding);
        let all = of_stale(report, counts).into_iter().chain(found).collect();
        within_limit(all).iter().map(|it| command(kind, it)).collect::<String>()
    };
    [("error", true), ("warning", false)].map(of_kind).concat()
}

fn of_finding(finding: &Finding) -> Annotation {
    let lead = finding.lead();
    let parts = finding.summary().into_iter().chain(lead.rerun.clone().map(|it| ("rerun", it)));
    let lines = parts.map(|(label, text)| format!("\n{label}: {text}"));
    Annotation {
        title: format!("{} [{}]", lead.id, lead.tool),
        message: finding.title() + &lines.collect::<String>(),
    }
}

fn of_stale(report: &Report, counts: bool) -> Option<Annotation> {
    let stale = report.stale_expectations.iter().filter(|stale| stale.advisory != counts);
    let lines: Vec<String> = stale.map(|stale| stale.to_string()).collect();
    let title = "stale expectations".into();
    (!lines.is_empty()).then(|| Annotation { title, message: lines.join("\n") })
}

/// The last one that fits names all the rest.
fn within_limit(mut all: Vec<Annotation>) -> Vec<Annotation> {
    if all.len() > MOST_OF_A_KIND {
        let rest = all.split_off(MOST_OF_A_KIND - 1);
        let line = |it: &Annotation| {
            format!("{}: {}", it.title, it.message.lines().next().unwrap_or_default())
        };
        let message = rest.iter().map(line).collect::<Vec<_>>().join("\n");
        all.push(Annotation { title: format!("{} more causes", rest.len()), message });
    }
    all
}

fn command(kind: &str, Annotation { title, message }: &Annotation) -> String {
    let escape = |text: &str| inert(text).replace('%', "%25").replace('\n', "%0A");
    format!(
        "::{kind} title={}::{}\n",
        escape(title).replace(':', "%3A").replace(',', "%2C"),
        escape(message)
    )
}
