//! Runs tasks side by side.

use std::sync::Mutex;

use super::{Progress, Runner, Task, Trial};
use crate::base::headroom::Headroom;
use crate::base::interrupt::interrupted;
use crate::base::sync::lock;
use crate::checks::Tag;
use crate::contract::Basis;

#[derive(Default)]
struct Queue<'a> {
    waiting: Vec<Task<'a>>,
    heavy_is_running: bool,
    done: Vec<(Task<'a>, Trial)>,
}

impl Runner<'_> {
    pub(super) fn run_together<'a>(
        &self,
        mut waiting: Vec<Task<'a>>,
        progress: &Progress,
    ) -> Vec<(Task<'a>, Trial)> {
        // The longest first, so that the run does not end on one of them.
        waiting.sort_by_key(|task| {
            [Tag::Slow, Tag::Heavy, Tag::Lengthy].map(|tag| !task.check.has(tag))
        });
        let workers = self.jobs.min(waiting.len());
        let queue = Mutex::new(Queue { waiting, ..Queue::default() });
        let next = || {
            let mut queue = lock(&queue);
            let place = queue
                .waiting
                .iter()
                .position(|task| !(queue.heavy_is_running && task.check.has(Tag::Heavy)))?;
            let task = queue.waiting.remove(place);
            queue.heavy_is_running |= task.check.has(Tag::Heavy);
            Some(task)
        };
        // A worker that finds only heavy checks leaves them to the one that is running one.
        let work = || {
            while let Some(task) = next().filter(|_| !interrupted()) {
                let mut trial = self.try_once(task, progress);
                // An interruption cuts every wait short, so what this saw means nothing.
                if interrupted() {
                    break;
                }
                progress.count(&task.check.id);
                if workers > 1 && trial.basis() == Some(Basis::Fact) {
                    trial.crowded_by = Headroom::now();
                }
                let mut queue = lock(&queue);
                queue.heavy_is_running &= !task.check.has(Tag::Heavy);
                queue.done.push((task, trial));
            }
        };
        std::thread::scope(|scope| {
            // This thread works too, so the run goes on if no other can be had.
            for _ in 1..workers {
                let _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        std::mem::take(&mut lock(&queue).done)
    }
}
