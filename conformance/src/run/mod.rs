//! A run: plans each check, tries them side by side, and tries again where `decide` says so.

mod calm;
mod decide;
mod elsewhere;
mod enable;
mod judge;
mod late_jobs;
mod plan;
mod progress;
mod schedule;
mod second_era;
mod setbacks;
mod share;
mod subject;
mod trial;

use std::sync::Mutex;

use crate::adapter::Mapping;
use crate::base::interrupt::{interrupted, stop_early};
use crate::base::sync::lock;
use crate::checks::Check;
use crate::contract::{Stop, Verdict};
use crate::driver::Site;
use crate::lab::Generation;
use crate::report::Judgement;

use self::decide::{Conditions, Next};
pub use self::elsewhere::Elsewhere;
use self::judge::Findings;
use self::plan::{Plan, Task};
use self::progress::Progress;
use self::share::IdleServer;
pub use self::subject::{Description, Subject};
use self::trial::Trial;

#[derive(Clone)]
pub struct Runner<'a> {
    pub site: &'a Site,
    /// The tools as the modern era lists them, if that is judged beside the legacy one.
    pub second_era: &'a [Mapping],
    /// Held by whatever uses a server beside the checks, so that a trial can still be alone.
    pub bystander: &'a Mutex<()>,
    pub jobs: usize,
    pub launches_quickly: bool,
    pub generation: Generation,
    pub shares_servers: bool,
    /// The run ends at the first verdict that is this bad.
    pub stops_at: Option<Verdict>,
}

/// A task, and its trials so far.
struct Inquiry<'a> {
    task: Task<'a>,
    trials: Vec<Trial>,
}

impl Inquiry<'_> {
    fn next(&self) -> Next {
        decide::next(&Vec::from_iter(self.trials.iter().map(|it| (it.seen(), it.conditions))))
    }

    fn is_open(&self) -> bool {
        matches!(self.next(), Next::Retry(_))
    }
}

impl<'a> Runner<'a> {
    /// In the order of `checks`, and for each check in the order of `tools`. A check that is not
    /// `wanted` runs only if it may be what blocks another. `None` means that inference must be
    /// made again, with all of its waits.
    pub fn run(
        &self,
        checks: &'a [Check],
        wanted: &[String],
        tools: &'a [Mapping],
    ) -> Option<Vec<Judgement>> {
        if tools.iter().any(|tool| tool.may_hand_back_late) {
            self.unless_jobs_come_late(tools, || self.judge(checks, wanted, tools))
        } else {
            Some(self.judge(checks, wanted, tools))
        }
    }

    fn judge(
        &self,
        checks: &'a [Check],
        wanted: &[String],
        tools: &'a [Mapping],
    ) -> Vec<Judgement> {
        let is_wanted = |task: &Task| wanted.contains(&task.check.id);
        let (mut due, mut others): (Vec<_>, Vec<_>) = Task::all(checks, tools).partition(is_wanted);
        let mut findings = Findings::new(!self.second_era.is_empty());
        let mut runner = self.clone();
        while !due.is_empty() {
            runner.inquire(due, &mut findings);
            due = others.extract_if(.., |task| findings.depend_on(task)).collect();
            runner.generation.replay = None;
        }
        let mut rows = findings.into_judgements(Task::all(checks, tools), is_wanted);
        for task in Task::all(checks, tools) {
            let is_its =
                |row: &&mut Judgement| row.id == task.check.id && row.tool == task.tool.name;
            if let Some(row) = rows.iter_mut().find(is_its) {
                row.enable = enable::sentence(row, &task, &self.site.target, self.generation.slow);
            }
        }
        rows
    }

    fn inquire(&self, tasks: Vec<Task<'a>>, findings: &mut Findings) {
        let splits = self.launches_quickly && self.jobs > 1 && self.generation.replay.is_none();
        let twins = tasks.iter().filter_map(|task| task.in_second_era(self.second_era));
        let tasks = tasks.iter().copied().chain(twins).collect();
        let plan = Plan::new(tasks, &self.site.target, self.generation.slow, splits);
        let planned = plan.together.iter().chain(&plan.alone);
        let progress = Progress::start(planned.map(|task| &*task.check.id));
        let mut inquiries = self.run_together(plan.together, &progress);
        drop(lock(self.bystander));
        for task in plan.alone {
            let mut inquiry = Inquiry { task, trials: Vec::new() };
            self.add_trial(&mut inquiry, &progress, &mut None, |_| Conditions::Alone);
            inquiries.push(inquiry);
        }
        inquiries.sort_by_key(|inquiry| inquiry.task.order());
        self.retry_alone(&mut inquiries, &progress);
        progress.finish();
        plan.skipped.into_iter().for_each(|(task, why)| findings.add_untried(task, why));
        inquiries.into_iter().for_each(|inquiry| findings.add(inquiry));
    }

    /// `conditions` is asked when the trial is over.
    fn add_trial(
        &self,
        inquiry: &mut Inquiry<'a>,
        progress: &Progress,
        idle: &mut Option<IdleServer<'a>>,
        conditions: impl FnOnce(&Trial) -> Conditions,
    ) {
        if interrupted() {
            return;
        }
        let id = &inquiry.task.check.id;
        let is_first = inquiry.trials.is_empty();
        let mut trial = progress.during(id, is_first, || self.try_once(inquiry.task, idle));
        // An interruption cuts every wait short, so what this saw means nothing.
        if interrupted() {
            return;
        }
        if is_first {
            progress.count(id);
        }
        trial.conditions = conditions(&trial);
        inquiry.trials.push(trial);
        self.stop_if_enough(inquiry);
    }

    fn stop_if_enough(&self, inquiry: &Inquiry) {
        let verdict = match inquiry.next() {
            Next::Worn(..) => Verdict::Fail,
            Next::Stands(it) if matches!(inquiry.trials[it].result, Err(Stop::Breach(_))) => {
                inquiry.task.breach()
            }
            _ => return,
        };
        if self.stops_at.is_some_and(|least| verdict.weight() <= least.weight()) {
            stop_early();
        }
    }
}
