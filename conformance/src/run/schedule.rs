//! Runs tasks side by side, on few servers.

use std::sync::Mutex;

use super::share::Spare;
use super::{Progress, Runner, Task, Trial};
use crate::base::headroom::Headroom;
use crate::base::interrupt::interrupted;
use crate::base::sync::lock;
use crate::checks::Tag;
use crate::contract::Basis;

/// While this many checks of a tool run on shared servers, no further one is launched for them.
/// More would shorten the waiting, but a launch may take a second of a core.
const SHARED_SERVERS: usize = 6;

struct Queue<'a> {
    waiting: Vec<Task<'a>>,
    running: Vec<Task<'a>>,
    done: Vec<(Task<'a>, Trial)>,
    most_shared: usize,
}

impl<'a> Queue<'a> {
    /// A worker that gets none is done: what is left goes to those that are still running.
    fn next(&mut self, spare: Option<&Spare>) -> Option<Task<'a>> {
        let is_heavy = |task: &Task| task.check.has(Tag::Heavy);
        let heavy_is_running = self.running.iter().any(is_heavy);
        let may_launch = |task: &Task| {
            let is_alike = |other: &&Task| other.can_share() && other.tool.name == task.tool.name;
            !task.can_share() || self.running.iter().filter(is_alike).count() < self.most_shared
        };
        let first = |wanted: &dyn Fn(&Task) -> bool| {
            self.waiting
                .iter()
                .position(|task| !(heavy_is_running && is_heavy(task)) && wanted(task))
        };
        // The heavy checks take turns, so none may be kept waiting for a server that suits it.
        let place = first(&|task| is_heavy(task) && spare.is_none_or(|it| it.can_serve(task)))
            .or_else(|| first(&|task| spare.is_some_and(|spare| spare.suits(task))))
            .or_else(|| first(&may_launch))?;
        let task = self.waiting.remove(place);
        self.running.push(task);
        Some(task)
    }

    fn finish(&mut self, task: Task<'a>, trial: Trial) {
        self.running.retain(|other| other.index != task.index);
        // A server that breaches the contract is launched often anyway, and keeps checks waiting.
        if trial.basis().is_some() {
            self.most_shared = self.most_shared.saturating_add(1);
        }
        self.done.push((task, trial));
    }
}

impl<'a> Runner<'a> {
    pub(super) fn run_together(
        &self,
        mut waiting: Vec<Task<'a>>,
        progress: &Progress,
    ) -> Vec<(Task<'a>, Trial)> {
        // The longest first, so that the run does not end on one of them.
        waiting.sort_by_key(|task| {
            [Tag::Slow, Tag::Heavy, Tag::Lengthy].map(|tag| !task.check.has(tag))
        });
        let workers = self.jobs.min(waiting.len());
        let most_shared = if self.shares_servers { SHARED_SERVERS } else { usize::MAX };
        let queue =
            Mutex::new(Queue { waiting, running: Vec::new(), done: Vec::new(), most_shared });
        let work = || {
            let mut spare = None;
            while !interrupted() {
                let Some(task) = lock(&queue).next(spare.as_ref()) else { break };
                let mut trial = self.try_once(task, progress, &mut spare);
                // An interruption cuts every wait short, so what this saw means nothing.
                if interrupted() {
                    break;
                }
                progress.count(&task.check.id);
                if workers > 1 && trial.basis() == Some(Basis::Fact) {
                    trial.crowded_by = Headroom::now();
                }
                self.stop_if_enough(task, &trial);
                lock(&queue).finish(task, trial);
            }
        };
        work_together(workers, work);
        std::mem::take(&mut lock(&queue).done)
    }
}

pub(super) fn work_together(workers: usize, work: impl Fn() + Sync) {
    std::thread::scope(|scope| {
        // This thread works too, so the run goes on if no other can be had.
        for _ in 1..workers {
            let _ = std::thread::Builder::new().spawn_scoped(scope, &work);
        }
        work();
    });
}
