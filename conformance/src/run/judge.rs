//! From inquiries to the lines of a report: joins routes and eras, settles blocked rows, and gives
//! `history/used-server` what only a used server showed, and the `protocol` rows each malformed
//! message.

use std::collections::BTreeMap;
use std::time::Duration;

use super::calm::is_void;
use super::decide::{Conditions, Next, Seen};
use super::{Inquiry, Task, Trial};
use crate::base::excerpt::excerpt;
use crate::base::secrets::redact;
use crate::checks::Tag;
use crate::checks::protocol::{row_about, well_formed};
use crate::contract::USED_SERVER_ID;
use crate::contract::{
    Kind, Level, Need, Observed, OfKind, SkipKind, Stop, Verdict, breach, undecided,
};
use crate::lab::Route;
use crate::report::Judgement;

const UNFINISHED: &str = "the run was interrupted first";

/// The contract that brought the second era, and the forms of other rows' messages.
const WIDENED_SINCE: u32 = 3;

/// A row's id, and its tool's name.
type Key = (String, String);

#[derive(Default)]
pub struct Findings {
    /// For each row, the trial that speaks for it.
    rows: BTreeMap<Key, Trial>,
    /// For each tool, the first fault that only a used server showed.
    wear: BTreeMap<String, Trial>,
    /// Breaches of the rows about form, whichever row drew the message.
    malformed: Vec<(Key, Trial)>,
    has_two_eras: bool,
}

fn key_of(task: &Task) -> Key {
    (task.check.id.clone(), task.tool.name.clone())
}

impl Findings {
    pub fn new(has_two_eras: bool) -> Self {
        Self { has_two_eras, ..Self::default() }
    }

    pub fn add_untried(&mut self, task: Task, why: Stop) {
        self.rows.insert(key_of(&task), Trial::of(Err(why)));
    }

    /// A row's eras, routes and parts come in their order.
    pub(super) fn add(&mut self, inquiry: Inquiry) {
        let task = inquiry.task;
        if let Some(wear) = wear_in(&inquiry) {
            self.wear.entry(task.tool.name.clone()).or_insert(wear);
        }
        self.malformed.extend(malformed_in(&inquiry));
        let mut trial = conclude(inquiry);
        let is_worse = |other: &Trial| gravity(&trial) > gravity(other);
        if self.rows.get(&key_of(&task)).is_some_and(is_worse)
            && task.route == Route::Handle
            && task.check.has(Tag::BothRoutes)
            && trial.result.is_err()
        {
            trial.add_note("only through the handle");
        }
        self.join(key_of(&task), trial);
    }

    /// The worst trial speaks for a row, and of equals the first.
    fn join(&mut self, key: Key, mut trial: Trial) {
        if let Some(mut other) = self.rows.remove(&key) {
            // What an older contract would have held against the row still counts under it.
            trial.widens_its_row &= other.widens_its_row || gravity(&other) <= PASS;
            if gravity(&trial) <= gravity(&other) {
                std::mem::swap(&mut trial, &mut other);
            }
            if gravity(&trial) == gravity(&other) {
                trial.eras.extend(other.eras);
            }
            trial.note = trial.note.or(other.note.filter(|_| trial.result.is_ok()));
            trial.took += other.took;
        }
        self.rows.insert(key, trial);
    }

    /// Whether `task` may be what blocks a row for which no cause has been found yet.
    pub fn depend_on(&self, task: &Task) -> bool {
        self.rows.iter().any(|((_, tool), trial)| match &trial.result {
            Err(Stop::Blocked(blocked)) => {
                *tool == task.tool.name
                    && blocked.by.contains(&&*task.check.id)
                    && self.failure_among(blocked.by, tool, &mut Vec::new()).is_none()
            }
            _ => false,
        })
    }

    /// One of `rows` that failed, or else the failure that blocks one of them.
    fn failure_among<'r>(
        &self,
        rows: &[&'r str],
        tool: &str,
        visited: &mut Vec<&'r str>,
    ) -> Option<&'r str> {
        rows.iter().find_map(|id| {
            if visited.contains(id) {
                return None;
            }
            visited.push(id);
            match &self.rows.get(&(id.to_string(), tool.into()))?.result {
                Err(Stop::Breach(_)) => Some(*id),
                Err(Stop::Blocked(it)) => self.failure_among(it.by, tool, visited),
                _ => None,
            }
        })
    }

    /// `tasks` are all that the user has not excluded.
    pub fn into_judgements<'a>(
        mut self,
        tasks: impl Iterator<Item = Task<'a>>,
        is_wanted: impl Fn(&Task) -> bool,
    ) -> Vec<Judgement> {
        let mut worn_tools = Vec::new();
        for (tool, wear) in std::mem::take(&mut self.wear) {
            let key = (USED_SERVER_ID.to_owned(), tool.clone());
            // The row's own breach is the one that can be run again.
            if !self.rows.get(&key).is_some_and(|own| matches!(own.result, Err(Stop::Breach(_)))) {
                self.rows.insert(key, wear);
            }
            worn_tools.push(tool);
        }
        // The shortest history is the quickest to run again.
        self.malformed.sort_by_key(|(_, trial)| trial.history.len());
        for (key, trial) in std::mem::take(&mut self.malformed) {
            if self.rows.contains_key(&key) {
                self.join(key, trial);
            }
        }
        let tasks: Vec<Task> = tasks.collect();
        let is_excluded = |id: &&str| tasks.iter().all(|task| task.check.id != *id);
        let is_shown = |task: &&Task| {
            is_wanted(task)
                || (task.check.id == USED_SERVER_ID && worn_tools.contains(&task.tool.name))
        };
        let judge = |task: &Task| {
            let mut trial = self.rows[&key_of(task)].clone();
            if !(self.has_two_eras && task.check.is_judged_in_both_eras()) {
                trial.eras.clear();
            }
            let mut blocked_by = None;
            if let Err(Stop::Blocked(blocked)) = &trial.result {
                blocked_by = self.failure_among(blocked.by, &task.tool.name, &mut Vec::new());
                let seen = &blocked.otherwise;
                trial.result =
                    Err(match (blocked_by, blocked.by.iter().copied().find(is_excluded)) {
                        (Some(row), _) => {
                            Stop::Skip(SkipKind::Blocked, format!("{row} fails first: {seen}"))
                        }
                        (None, Some(row)) => Stop::Skip(
                            SkipKind::LeftOut,
                            format!("it depends on {row}, which was left out: {seen}"),
                        ),
                        (None, None) => seen.clone(),
                    });
            }
            Judgement { blocked_by: blocked_by.map(String::from), ..judgement(task, trial) }
        };
        tasks.iter().filter(is_shown).map(judge).collect()
    }
}

const PASS: u8 = 1;

/// An unmet need on one route, or in one era, takes nothing from a pass on the other. All else does.
fn gravity(trial: &Trial) -> u8 {
    match &trial.result {
        Err(Stop::Skip(SkipKind::Need, _)) => 0,
        Ok(()) => PASS,
        Err(Stop::Skip(..)) => 2,
        Err(Stop::Blocked(_)) => 3,
        Err(Stop::Undecided(_)) => 4,
        Err(Stop::Breach(_)) => 5,
    }
}

/// The trial that speaks for the others, with a note on them.
fn conclude(inquiry: Inquiry) -> Trial {
    let trials = &inquiry.trials;
    let mut trial = match inquiry.next() {
        Next::Stands(place) | Next::Worn(place, _) => trials[place].clone(),
        Next::Unconfirmed(place) => {
            let room = trials[place].crowded_by.iter().map(|room| format!("{room}, and "));
            let (room, seen) = (room.collect::<String>(), trials[place].in_words());
            let reason = format!("{room}it failed only beside other checks: {seen}");
            Trial { result: Err(undecided(reason)), ..trials[place].clone() }
        }
        Next::Retry(_) if is_void(&inquiry) => trials[0].clone(),
        Next::Retry(_) => return Trial::of(Err(Stop::Skip(SkipKind::LeftOut, UNFINISHED.into()))),
    };
    if let Some(note) = account_of(&inquiry) {
        trial.add_note(&note);
    }
    Trial { took: trials.iter().map(|it| it.took).sum(), ..trial }
}

/// Why it was tried again, where a reader would want to know.
fn account_of(inquiry: &Inquiry) -> Option<String> {
    let trials = &inquiry.trials;
    let (last, earlier) = trials.split_last()?;
    let (calmly, before) = (last.conditions, earlier.last()?);
    let calmly = if calmly == Conditions::Alone { "alone" } else { "on a quiet machine" };
    let at_first = before.in_words();
    Some(match (inquiry.next(), before.seen(), last.seen()) {
        (Next::Worn(_, worn), ..) => format!(
            "it failed only on a server that had served other calls, which counts against {USED_SERVER_ID}: {}",
            trials[worn].in_words()
        ),
        (Next::Stands(place), ..) if place < earlier.len() => {
            format!("seen on a used server; a fresh one gave: {}", last.in_words())
        }
        (Next::Unconfirmed(_), ..) | (_, Seen::Skip, _) => return None,
        (_, Seen::Fault | Seen::Blocked, _) if before.conditions == Conditions::Used => {
            return None;
        }
        (_, Seen::Fault | Seen::Blocked, _) => {
            format!("a process limit is near, so it was confirmed by running it {calmly}")
        }
        (_, Seen::Late, Seen::Pass) => {
            format!("late beside other checks, but on time {calmly} (at first: {at_first})")
        }
        (_, Seen::Late, Seen::Late | Seen::Fault) => {
            format!("it depends on a time limit, so it was confirmed by running it {calmly}")
        }
        (_, _, Seen::Void | Seen::Stalled) => format!("also when run {calmly}"),
        _ => format!("decided by running it {calmly} (at first: {at_first})"),
    })
}

/// As a breach of `history/used-server`.
fn wear_in(inquiry: &Inquiry) -> Option<Trial> {
    let id = &inquiry.task.check.id;
    let (trial, fault) = match inquiry.next() {
        Next::Worn(_, worn) => {
            let trial = &inquiry.trials[worn];
            (
                trial,
                breach(format!("{id} holds, as on a fresh server"), trial.result.as_ref().err()?),
            )
        }
        _ => {
            let trial = inquiry.trials.iter().find(|trial| trial.died_afterwards.is_some())?;
            let expected = format!("the server carries on after {id}");
            (trial, breach(expected, trial.died_afterwards.as_ref()?).of_kind(Kind::ServerDied))
        }
    };
    let result = Err(fault);
    let history = trial.history.iter().chain([id]).cloned().collect();
    Some(Trial { result, history, note: None, took: Duration::ZERO, ..trial.clone() })
}

/// Each as a breach of the row that is about it. Like any wrong result, no later trial clears it.
fn malformed_in(inquiry: &Inquiry) -> Vec<(Key, Trial)> {
    let Task { check, tool, .. } = inquiry.task;
    let mut breaches = Vec::new();
    for trial in &inquiry.trials {
        // A row that turns to another era by itself must not have the server judged there.
        let departures = trial.evidence.departures.iter();
        for ((_, norm), fault) in departures.filter(|((era, _), _)| trial.eras.contains(era)) {
            let row = row_about(*norm);
            let breach = Trial {
                result: well_formed(Some(fault.clone())),
                widens_its_row: true,
                seen_in: (check.id != row).then(|| check.id.clone()),
                note: None,
                took: Duration::ZERO,
                ..trial.clone()
            };
            breaches.push(((row.into(), tool.name.clone()), breach));
        }
    }
    breaches
}

/// A bound for whatever a check has quoted whole, such as a path or a variable's name.
fn shown(text: &str) -> String {
    excerpt(text, 16 << 10)
}

fn judgement(task: &Task, trial: Trial) -> Judgement {
    let Task { check, tool, .. } = task;
    let mut judgement = Judgement {
        since: check.since(),
        requirement: check.requirement.clone(),
        promised: check.level == Level::Should && tool.promises.contains(&check.id),
        note: trial.note.as_deref().map(shown),
        duration_ms: trial.took.as_millis() as u64,
        ..Judgement::new(&check.id, &redact(&tool.name), check.level)
    };
    judgement.kinds = trial.result.as_ref().err().map(Stop::kinds).unwrap_or_default();
    if gravity(&trial) > PASS {
        judgement.eras = trial.eras.into_iter().collect();
        judgement.since = check.since().max(if trial.widens_its_row { WIDENED_SINCE } else { 0 });
    }
    match trial.result {
        Ok(()) => return judgement,
        Err(Stop::Skip(kind, reason)) => {
            let (skip_kind, reason) = (Some(kind), Some(shown(&reason)));
            return Judgement { verdict: Verdict::Skip, skip_kind, reason, ..judgement };
        }
        Err(Stop::Breach(breach)) => {
            judgement.verdict = task.breach();
            judgement.expected = Some(shown(&breach.expected));
            judgement.observed = Some(shown(&breach.observed));
            judgement.case = breach.case.as_deref().map(redact);
        }
        Err(stop) => {
            judgement.verdict = Verdict::Error;
            judgement.reason = Some(shown(&stop.to_string()));
        }
    }
    // A row about supervised commands calls the tool only to see whether it answers.
    let command = trial.evidence.command.filter(|_| !check.needs.contains(&Need::Config));
    judgement.command = command.as_deref().map(redact);
    judgement.history = trial.history;
    judgement.seen_in = trial.seen_in;
    judgement.exchange = trial.evidence.transcript.lines();
    judgement.config = trial.evidence.config;
    judgement.stderr = Some(trial.evidence.stderr).filter(|log| !log.is_empty());
    judgement
}
