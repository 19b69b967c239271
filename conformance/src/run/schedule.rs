//! Runs tasks side by side, and shows how far they have got.

use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::{Runner, Task, Trial};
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

pub struct Progress(ProgressBar);

impl Progress {
    pub fn start(tasks: usize) -> Self {
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed} {wide_msg}");
        let bar = ProgressBar::new(tasks as u64).with_style(style.expect("a valid template"));
        // indicatif's own ticker panics if it gets no thread.
        let ticking = bar.clone();
        let _ = std::thread::Builder::new().spawn(move || {
            while !ticking.is_finished() && !ticking.is_hidden() {
                ticking.tick();
                std::thread::sleep(Duration::from_millis(250));
            }
        });
        Self(bar)
    }

    pub fn add_task(&self) {
        self.0.inc_length(1);
    }

    pub fn during<T>(&self, id: &str, work: impl FnOnce() -> T) -> T {
        self.0.set_message(id.to_owned());
        let done = work();
        self.0.inc(1);
        done
    }

    pub fn finish(self) {
        self.0.finish_and_clear();
    }
}
