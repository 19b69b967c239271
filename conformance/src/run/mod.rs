//! A run: plans each check, runs them side by side, then confirms whatever load could explain.

mod confirm;
mod plan;
mod progress;
mod quiet;
mod schedule;
mod setbacks;
mod share;
mod subject;
mod trial;

use std::collections::BTreeMap;

use crate::adapter::Mapping;
use crate::base::excerpt::excerpt;
use crate::base::interrupt::{interrupted, stop_early};
use crate::base::secrets::redact;
use crate::checks::Check;
use crate::contract::{Basis, Level, Need, Stop, Verdict};
use crate::driver::Site;
use crate::lab::Generation;
use crate::report::Judgement;

use self::plan::{Plan, Skipped, Task};
use self::progress::Progress;
pub use self::subject::{Description, Subject};
use self::trial::Trial;

pub struct Runner<'a> {
    pub site: &'a Site,
    pub jobs: usize,
    pub generation: Generation,
    pub shares_servers: bool,
    /// The run ends at the first verdict that is this bad.
    pub stops_at: Option<Verdict>,
}

impl<'a> Runner<'a> {
    /// In the order of `checks`, and for each check in the order of `tools`.
    pub fn run(&self, checks: &'a [Check], tools: &'a [Mapping]) -> Vec<Judgement> {
        let plan = Plan::new(checks, tools, &self.site.target, self.generation.slow);
        let planned = [&plan.together[..], &plan.alone].concat();
        let progress = Progress::start(planned.iter().map(|task| &*task.check.id));
        let mut done = self.run_together(plan.together, &progress);
        for task in plan.alone.into_iter().take_while(|_| !interrupted()) {
            let trial = self.try_once(task, &progress, &mut None);
            if !interrupted() {
                progress.count(&task.check.id);
                self.stop_if_enough(task, &trial);
                done.push((task, trial));
            }
        }
        done.sort_by_key(|(task, _)| task.index);
        self.confirm_doubts(&mut done, &progress);
        progress.finish();

        let untried = planned.into_iter().map(|task| (task.index, judge_unfinished(task)));
        let tried = done.into_iter().map(|(task, trial)| (task.index, judge(task, trial)));
        let skipped = plan.skipped.into_iter().map(|it| (it.task.index, judge_skipped(it)));
        let judgements: BTreeMap<_, _> = untried.chain(tried).chain(skipped).collect();
        judgements.into_values().collect()
    }

    fn stop_if_enough(&self, task: Task, trial: &Trial) {
        let is_final = trial.basis() == Some(Basis::Fact) && trial.crowded_by.is_none();
        if is_final {
            self.stop_at_breach_of(task);
        }
    }

    fn stop_at_breach_of(&self, task: Task) {
        if self.stops_at.is_some_and(|it| it == Verdict::Warn || task.breach() == Verdict::Fail) {
            stop_early();
        }
    }
}

const UNFINISHED: &str = "the run was interrupted first";

fn unfinished() -> Stop {
    Stop::Skip(UNFINISHED.into())
}

fn judge_unfinished(task: Task) -> Judgement {
    judge_skipped(Skipped { task, reason: UNFINISHED.into(), left_out: true })
}

/// A bound for whatever a check has quoted whole, such as a path or a variable's name.
fn shown(text: &str) -> String {
    excerpt(text, 16 << 10)
}

fn passed(Task { check, tool, .. }: Task) -> Judgement {
    Judgement {
        since: check.since(),
        requirement: check.requirement.clone(),
        promised: check.level == Level::Should && tool.promises.contains(&check.id),
        ..Judgement::new(&check.id, &tool.name, check.level)
    }
}

fn judge_skipped(Skipped { task, reason, left_out }: Skipped) -> Judgement {
    Judgement { verdict: Verdict::Skip, reason: Some(reason), left_out, ..passed(task) }
}

fn judge(task: Task, trial: Trial) -> Judgement {
    let mut judgement = Judgement {
        note: trial.note.as_deref().map(shown),
        duration_ms: trial.took.as_millis() as u64,
        ..passed(task)
    };
    match trial.result {
        Ok(()) => return judgement,
        Err(Stop::Skip(reason)) if reason == UNFINISHED => return judge_unfinished(task),
        Err(Stop::Skip(reason)) => {
            return Judgement { verdict: Verdict::Skip, reason: Some(shown(&reason)), ..judgement };
        }
        Err(Stop::Undecided(reason)) => {
            judgement.verdict = Verdict::Error;
            judgement.reason = Some(shown(&reason));
        }
        Err(Stop::Breach(breach)) => {
            judgement.verdict = task.breach();
            judgement.expected = Some(shown(&breach.expected));
            judgement.observed = Some(shown(&breach.observed));
            judgement.case = breach.case;
        }
    }
    // A row about supervised commands calls the tool only to see whether it answers.
    let command = trial.evidence.command.filter(|_| !task.check.needs.contains(&Need::Config));
    judgement.command = command.as_deref().map(redact);
    judgement.exchange = trial.evidence.transcript.lines();
    judgement.config = trial.evidence.config;
    judgement.stderr = Some(trial.evidence.stderr).filter(|log| !log.is_empty());
    judgement
}
