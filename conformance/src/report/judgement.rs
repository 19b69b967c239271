//! The lines of a report, and their sums.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::base::excerpt::excerpt;
use crate::base::inert::inert;
use crate::contract::{Kind, Kinds, Level, SkipKind, USED_SERVER_ID, Verdict, first_contract};
use crate::mcp::Era;

/// What came of one check on one tool.
#[derive(Deserialize, Serialize)]
pub struct Judgement {
    pub id: String,
    pub tool: String,
    pub level: Level,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_kind: Option<SkipKind>,
    /// What would have a skipped row judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enable: Option<String>,
    /// The row whose failure keeps this one from being judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<String>,
    /// Where it did not pass, for a row that was judged in both eras.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub eras: Vec<Era>,
    /// The row whose calls drew the message that breaches this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen_in: Option<String>,
    /// The contract that added the row, or the part of it that did not pass.
    #[serde(default = "first_contract")]
    pub since: u32,
    /// Newer than the run's contract, so it is shown and decides nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub advisory: bool,
    #[serde(default)]
    pub requirement: String,
    /// A SHOULD row that the tool's adapter promises.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub promised: bool,
    /// Its verdict in the report that `--baseline` named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Verdict>,
    #[serde(default, skip_serializing_if = "Kinds::is_empty")]
    pub kinds: Kinds,
    /// The id of a breach's cause; the row's own where no rule explains it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// What the probe did, as a line for `sh`. Calls side by side have a line each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Why it was skipped or could not be decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The reason that the expected-failures file gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_failure: Option<String>,
    /// The checks that its server had been through, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exchange: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
    /// The file that `{config}` named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rerun: Option<String>,
    #[serde(default)]
    pub duration_ms: u64,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Summary {
    pub pass: usize,
    pub fail: usize,
    pub warn: usize,
    pub skip: usize,
    pub error: usize,
    /// How many of `fail` and `warn` the expected-failures file lists.
    pub expected: usize,
}

impl Judgement {
    pub fn new(id: &str, tool: &str, level: Level) -> Self {
        Self {
            id: id.into(),
            tool: tool.into(),
            level,
            verdict: Verdict::Pass,
            skip_kind: None,
            enable: None,
            blocked_by: None,
            eras: Vec::new(),
            seen_in: None,
            since: first_contract(),
            advisory: false,
            requirement: String::new(),
            promised: false,
            baseline: None,
            kinds: Kinds::new(),
            cause: None,
            fix: None,
            command: None,
            reason: None,
            expected: None,
            observed: None,
            case: None,
            note: None,
            expected_failure: None,
            history: Vec::new(),
            exchange: Vec::new(),
            stderr: None,
            config: None,
            rerun: None,
            duration_ms: 0,
        }
    }

    pub fn is_left_out(&self) -> bool {
        self.skip_kind == Some(SkipKind::LeftOut)
    }

    /// Whether the server has what the row is about, and the run asked for it.
    pub fn applies(&self) -> bool {
        self.verdict != Verdict::Skip
            || matches!(self.skip_kind, Some(SkipKind::Restriction | SkipKind::Blocked))
    }

    pub fn is_judged(&self) -> bool {
        self.verdict == Verdict::Pass || self.verdict.is_breach()
    }

    pub fn history_in_words(&self) -> Option<String> {
        (!self.history.is_empty()).then(|| self.history.join(", "))
    }

    /// Whether its fault may show only after the checks of its history, in turn on one server.
    pub fn needs_its_history(&self) -> bool {
        (self.id == USED_SERVER_ID || self.seen_in.is_some()) && !self.history.is_empty()
    }

    /// Itself, and the other rows that it takes to show its fault again.
    pub fn rows_to_rerun(&self) -> impl Iterator<Item = &String> {
        let history = self.history.iter().filter(|_| self.needs_its_history());
        let mut others = BTreeSet::from_iter(history.chain(&self.seen_in));
        others.remove(&self.id);
        [&self.id].into_iter().chain(others)
    }

    pub fn eras_in_words(&self) -> Option<String> {
        match self.eras[..] {
            [] => None,
            [Era::Legacy] => Some("legacy (initialize)".into()),
            [Era::Modern] => Some(format!("modern ({})", Era::Modern.version())),
            _ => Some("both".into()),
        }
    }

    /// A breach that nobody knew of, a pass that was lost, or a check that could not be decided.
    pub fn is_news(&self) -> bool {
        self.verdict == Verdict::Error
            || (self.expected_failure.is_none()
                && self.is_worse_than_baseline().unwrap_or(self.verdict.is_breach()))
    }

    /// `None` where no baseline has the row.
    pub fn is_worse_than_baseline(&self) -> Option<bool> {
        self.baseline.map(|was| match self.verdict {
            Verdict::Pass | Verdict::Error => false,
            Verdict::Skip => was == Verdict::Pass && !self.is_left_out(),
            Verdict::Warn => !was.is_breach(),
            Verdict::Fail => was != Verdict::Fail,
        })
    }

    /// Why a breach is no news.
    pub fn excuse(&self) -> Option<&str> {
        let is_old = self.verdict.is_breach() && self.is_worse_than_baseline() == Some(false);
        self.expected_failure.as_deref().or(is_old.then_some("no worse than in the baseline"))
    }

    /// Whether the server died or could not be asked, so that its log may say why.
    pub fn got_no_result(&self) -> bool {
        self.verdict == Verdict::Error || self.kinds.contains(&Kind::ServerDied)
    }

    /// Why it counts for more or for less than its level says.
    pub fn standing(&self) -> impl Iterator<Item = String> {
        let promise = self.promised.then(|| "a SHOULD row, but promised by this tool".into());
        [promise, self.change(), self.advice()].into_iter().flatten()
    }

    fn change(&self) -> Option<String> {
        self.baseline
            .filter(|was| *was != self.verdict)
            .map(|was| format!("was {was} in the baseline"))
    }

    /// It could not be decided, and the run rests on it.
    pub fn is_undecided(&self) -> bool {
        self.verdict == Verdict::Error && !self.advisory
    }

    /// Why it does not count, if it is too new to.
    pub fn advice(&self) -> Option<String> {
        self.advisory.then(|| format!("new in contract {}, so it does not count", self.since))
    }

    /// What happened, in a sentence.
    pub fn gist(&self) -> String {
        match (&self.expected, &self.observed) {
            (Some(expected), Some(observed)) => format!("expected {expected}; observed {observed}"),
            _ => self.reason.clone().unwrap_or_default(),
        }
    }

    /// The labelled parts of its evidence, which every format shows alike. Not yet made inert.
    pub fn evidence(&self) -> Vec<(&'static str, String)> {
        let promise = if self.promised { ", and promised by this tool" } else { "" };
        let parts = [
            ("requires", Some(format!("{} ({}{promise})", self.requirement, self.level))),
            ("advisory", self.advice()),
            ("changed", self.change()),
            ("cause", self.cause.clone().filter(|cause| *cause != self.id)),
            ("fix", self.fix.clone()),
            ("era", self.eras_in_words()),
            ("seen in", self.seen_in.clone()),
            ("command", self.command.clone()),
            ("reason", self.reason.clone()),
            ("enable", self.enable.clone()),
            ("expected", self.expected.clone()),
            ("observed", self.observed.clone()),
            ("case", self.case.as_deref().map(|case| excerpt(case, 600))),
            ("history", self.history_in_words()),
            ("note", self.note.clone()),
            ("known", self.excuse().map(String::from)),
            ("exchange", (!self.exchange.is_empty()).then(|| self.exchange.join("\n"))),
            ("config", self.config.clone()),
            ("stderr", self.stderr.clone()),
            ("rerun", self.rerun.clone()),
        ];
        parts.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
    }
}

/// Labelled parts as inert lines. The bar keeps a server's line from passing for one of ours.
pub fn plain_text(parts: &[(&str, String)]) -> String {
    let part = |(label, text): &(&str, String)| {
        format!("{label:<9}{}\n", inert(text).replace('\n', "\n       | "))
    };
    parts.iter().map(part).collect()
}

impl Summary {
    pub fn of<'a>(rows: impl IntoIterator<Item = &'a Judgement>) -> Self {
        let mut summary = Self::default();
        for row in rows {
            match row.verdict {
                Verdict::Pass => summary.pass += 1,
                Verdict::Fail => summary.fail += 1,
                Verdict::Warn => summary.warn += 1,
                Verdict::Skip => summary.skip += 1,
                Verdict::Error => summary.error += 1,
            }
            summary.expected += usize::from(row.expected_failure.is_some());
        }
        summary
    }
}

impl std::fmt::Display for Summary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let others =
            [(self.fail, "fail"), (self.warn, "warn"), (self.error, "error"), (self.skip, "skip")];
        write!(f, "{} pass", self.pass)?;
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, name)| write!(f, ", {count} {name}"))?;
        if self.expected > 0 { write!(f, " ({} expected)", self.expected) } else { Ok(()) }
    }
}
