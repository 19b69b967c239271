//! The catalogue of causes: each a mistake, its fix, and the observations that show it.

use std::sync::LazyLock;

use serde::Deserialize;
use shellproof_common::yaml;

use crate::base::words::names_any;
use crate::contract::{Kind, Verdict};
use crate::report::Judgement;

/// A mistake comes before those that its consequences could be taken for.
const FILES: [&str; 4] = [
    include_str!("1-processes.yaml"),
    include_str!("2-streams.yaml"),
    include_str!("3-results.yaml"),
    include_str!("4-histories.yaml"),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cause {
    /// Stable, and with no `/`, so that it is never a row's.
    pub id: String,
    pub title: String,
    pub fix: String,
    /// Any one of these establishes the cause. The most telling comes first.
    signs: Vec<Sign>,
    /// What the mistake also breaks. These count only once a sign has been seen.
    #[serde(default)]
    follows: Vec<Sign>,
}

/// A breach of one of `rows`. Lists of rows are ids with spaces between, where `*` is any text.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sign {
    rows: String,
    except: String,
    /// The breach is of one of these kinds.
    shows: Vec<Kind>,
    /// It is of none of these.
    hides: Vec<Kind>,
    /// One of these rows passed.
    passed: Option<String>,
    /// Another breach that was seen too.
    beside: Option<Box<Sign>>,
    /// None of these rows was breached.
    intact: Option<String>,
}

pub fn catalogue() -> &'static [Cause] {
    static ALL: LazyLock<Vec<Cause>> = LazyLock::new(|| {
        let parse = |text| yaml::parse::<Vec<Cause>>(text, "causes").expect("a valid catalogue");
        FILES.into_iter().flat_map(parse).collect()
    });
    &ALL
}

impl Cause {
    /// `run` has every row of the same tool.
    pub(super) fn is_shown_by(&self, row: &Judgement, run: &[&Judgement]) -> bool {
        // A server's death breaks any row, so it is a sign only where a rule says so.
        let may_tell = |sign: &&Sign| {
            !row.kinds.contains(&Kind::ServerDied) || sign.shows.contains(&Kind::ServerDied)
        };
        self.signs.iter().filter(may_tell).any(|sign| sign.fits(row, run))
    }

    pub(super) fn explains(&self, row: &Judgement, run: &[&Judgement]) -> bool {
        self.signs.iter().chain(&self.follows).any(|sign| sign.fits(row, run))
    }

    /// How telling a breach of this row is: 0 is best, and `None` is no sign at all.
    pub fn rank_of(&self, id: &str) -> Option<usize> {
        let mut rows = self.signs.iter().flat_map(|sign| sign.rows.split(' '));
        rows.position(|pattern| names_any(pattern, id))
    }
}

impl Sign {
    fn fits(&self, row: &Judgement, run: &[&Judgement]) -> bool {
        if !row.verdict.is_breach()
            || !names_any(&self.rows, &row.id)
            || names_any(&self.except, &row.id)
        {
            return false;
        }
        let has = |kind: &Kind| row.kinds.contains(kind);
        let any = |ids: &str, holds: fn(Verdict) -> bool| {
            run.iter().any(|other| holds(other.verdict) && names_any(ids, &other.id))
        };
        (self.shows.is_empty() || self.shows.iter().any(has))
            && !self.hides.iter().any(has)
            && self.passed.iter().all(|ids| any(ids, |verdict| verdict == Verdict::Pass))
            && self.beside.iter().all(|sign| run.iter().any(|other| sign.fits(other, run)))
            && !self.intact.iter().any(|ids| any(ids, Verdict::is_breach))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::regex;

    #[test]
    fn the_catalogue_is_well_formed() {
        let mut ids = std::collections::HashSet::new();
        for cause in catalogue() {
            assert!(regex!("^[a-z]+(-[a-z]+)+$").is_match(&cause.id) && ids.insert(&cause.id));
            assert!(cause.fix.ends_with('.') && !cause.signs.is_empty(), "{}", cause.id);
            let signs = cause.signs.iter().chain(&cause.follows);
            for sign in signs.flat_map(|sign| [Some(sign), sign.beside.as_deref()]).flatten() {
                let mut kinds = sign.shows.iter().chain(&sign.hides);
                assert!(kinds.all(|kind| *kind != Kind::Unknown), "{}", cause.id);
            }
        }
    }
}
