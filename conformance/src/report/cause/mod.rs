//! From breaches to their causes, by nothing but what a report holds: which rows broke, which
//! passed, and the kinds of each breach.

mod rule;

use std::collections::BTreeMap;

pub use self::rule::{Cause, catalogue};
use super::Judgement;

pub fn named(id: &str) -> Option<&'static Cause> {
    catalogue().iter().find(|cause| cause.id == id)
}

/// Gives a cause and a fix to each breach. A row that no rule explains is its own
/// cause, with the fix that `fix_of` has for its id.
pub fn diagnose(rows: &mut [Judgement], fix_of: impl Fn(&str) -> Option<&'static str>) {
    let mut by_tool: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (place, row) in rows.iter().enumerate() {
        by_tool.entry(row.tool.clone()).or_default().push(place);
    }
    for places in by_tool.into_values() {
        let run: Vec<&Judgement> = places.iter().map(|place| &rows[*place]).collect();
        for (index, cause) in causes_in(&run) {
            let row = &mut rows[places[index]];
            row.cause = Some(cause.map_or(&row.id, |cause| &cause.id).clone());
            row.fix = cause.map(|cause| &*cause.fix).or_else(|| fix_of(&row.id)).map(String::from);
        }
    }
}

/// Each cause in turn takes what it explains of the breaches that are still open.
fn causes_in(run: &[&Judgement]) -> Vec<(usize, Option<&'static Cause>)> {
    let is_open = |index: &usize| run[*index].verdict.is_breach();
    let mut open: Vec<usize> = (0..run.len()).filter(is_open).collect();
    if open.is_empty() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for cause in catalogue() {
        if open.iter().any(|index| cause.is_shown_by(run[*index], run)) {
            let explained = open.extract_if(.., |index| cause.explains(run[*index], run));
            found.extend(explained.map(|index| (index, Some(cause))));
        }
    }
    found.extend(open.into_iter().map(|index| (index, None)));
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contract::{Kind, Level, Verdict};

    /// Each row is an id, a tool and the kind of its breach, which a pass has not.
    fn causes(rows: &[(&str, &str, Option<Kind>)]) -> Vec<String> {
        let row = |&(id, tool, kind): &(&str, &str, Option<Kind>)| Judgement {
            verdict: if kind.is_none() { Verdict::Pass } else { Verdict::Fail },
            kinds: kind.into_iter().collect(),
            ..Judgement::new(id, tool, Level::Must)
        };
        let mut rows: Vec<Judgement> = rows.iter().map(row).collect();
        diagnose(&mut rows, |_| Some("Its own."));
        rows.into_iter().filter_map(|row| row.cause).collect()
    }

    #[test]
    fn a_consequence_counts_only_beside_a_sign_from_the_same_tool() {
        let sign = ("reaping/on-return", "a", Some(Kind::Survived));
        let consequence = |tool| ("reaping/any-tree", tool, Some(Kind::Survived));
        assert_eq!(causes(&[sign, consequence("a")]), ["no-sweep-on-return"; 2]);
        assert_eq!(causes(&[sign, consequence("b")]), ["no-sweep-on-return", "reaping/any-tree"]);
    }

    #[test]
    fn the_same_breach_has_another_cause_beside_a_pass() {
        let hang = ("timeout/fires", "a", Some(Kind::NoReplyAtDeadline));
        assert_eq!(causes(&[hang]), ["timeout-never-fires"]);
        assert_eq!(causes(&[hang, ("snapshot/timeout-silent", "a", None)]), ["no-group-kill"]);
    }

    #[test]
    fn a_breach_of_a_kind_that_no_rule_knows_is_its_own_cause() {
        let breach = ("reaping/held-pipe", "a", Some(Kind::WrongExit));
        assert_eq!(causes(&[breach]), ["reaping/held-pipe"]);
    }
}
