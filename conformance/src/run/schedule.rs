//! Runs tasks side by side, on few servers.

use std::sync::{Condvar, Mutex, OnceLock, PoisonError};

use super::calm::is_void;
use super::decide::{Conditions, Next, Retry, Seen};
use super::share::IdleServer;
use super::{Inquiry, Progress, Runner, Task, Trial};
use crate::base::interrupt::interrupted;
use crate::base::sync::lock;
use crate::checks::Tag;
use crate::driver::{cores, spare_half_the_cores};

/// While this many checks of a tool run on shared servers, no further one is launched for them.
/// More would shorten the waiting, but a launch may take a second of a core.
const SHARED_SERVERS: usize = 6;
/// Each takes a core, and may take much memory.
const MOST_HEAVY: usize = 4;

struct Queue<'a> {
    waiting: Vec<Task<'a>>,
    running: Vec<Task<'a>>,
    done: Vec<Inquiry<'a>>,
    most_shared: usize,
    retries_quietly: bool,
}

enum Work<'a> {
    Try(Task<'a>),
    RetryQuietly(Inquiry<'a>),
    /// Until another task has ended.
    Wait,
    Leave,
}

impl<'a> Queue<'a> {
    fn next(&mut self, idle: Option<&IdleServer>) -> Work<'a> {
        if interrupted() {
            Work::Leave
        } else if let Some(task) = self.next_task(idle) {
            Work::Try(task)
        } else if let Some(late) = self.next_late() {
            Work::RetryQuietly(late)
        } else if self.running.is_empty() {
            Work::Leave
        } else {
            Work::Wait
        }
    }

    fn next_task(&mut self, idle: Option<&IdleServer>) -> Option<Task<'a>> {
        let is_heavy = |task: &Task| task.check.has(Tag::Heavy);
        let heavy = self.running.iter().filter(|task| is_heavy(task)).count();
        let has_room_for_heavy = heavy < cores().min(MOST_HEAVY);
        let may_launch = |task: &Task| {
            let is_alike = |other: &&Task| other.can_share() && other.tool.name == task.tool.name;
            !task.can_share() || self.running.iter().filter(is_alike).count() < self.most_shared
        };
        let first = |wanted: &dyn Fn(&Task) -> bool| {
            let is_due = |task: &Task| (has_room_for_heavy || !is_heavy(task)) && wanted(task);
            self.waiting.iter().position(is_due)
        };
        // The heavy checks take turns, so none may be kept waiting for a server that suits it.
        let place = first(&|task| is_heavy(task) && idle.is_none_or(|it| it.can_serve(task)))
            .or_else(|| first(&|task| idle.is_some_and(|it| it.suits(task))))
            .or_else(|| first(&may_launch))?;
        let task = self.waiting.remove(place);
        self.running.push(task);
        Some(task)
    }

    fn next_late(&mut self) -> Option<Inquiry<'a>> {
        // Checks may have met at a lock that launches share.
        if !self.retries_quietly || !self.waiting.is_empty() || self.done.iter().any(is_void) {
            return None;
        }
        let only_waits = |inquiry: &Inquiry| {
            inquiry.next() == Next::Retry(Retry::Quiet) && !inquiry.task.check.has(Tag::Heavy)
        };
        Some(self.done.swap_remove(self.done.iter().position(only_waits)?))
    }

    fn finish(&mut self, inquiry: Inquiry<'a>) {
        self.running.retain(|other| other.order() != inquiry.task.order());
        // A server that breaches the contract is launched often anyway, and keeps checks waiting.
        if inquiry.trials.iter().any(|trial| matches!(trial.seen(), Seen::Fault | Seen::Late)) {
            self.most_shared = self.most_shared.saturating_add(1);
        }
        self.done.push(inquiry);
    }
}

impl<'a> Runner<'a> {
    pub(super) fn run_together(
        &self,
        mut waiting: Vec<Task<'a>>,
        progress: &Progress,
    ) -> Vec<Inquiry<'a>> {
        // The longest first, so that the run does not end on one of them.
        waiting.sort_by_key(|task| {
            [Tag::Slow, Tag::Heavy, Tag::Lengthy].map(|tag| !task.check.has(tag))
        });
        let workers = self.jobs.min(waiting.len());
        let is_thrifty = self.shares_servers && !self.launches_quickly;
        let queue = Mutex::new(Queue {
            waiting,
            running: Vec::new(),
            done: Vec::new(),
            most_shared: if is_thrifty { SHARED_SERVERS } else { usize::MAX },
            retries_quietly: workers > 1 && self.may_retry_side_by_side(),
        });
        let (changed, spared_cores) = (Condvar::new(), OnceLock::new());
        let conditions = |trial: &Trial| match trial.crowded_by {
            Some(_) if workers > 1 => Conditions::Crowded,
            _ if trial.evidence.is_shared => Conditions::Used,
            _ => Conditions::Fresh,
        };
        work_together(workers, || {
            let mut idle = None;
            loop {
                let mut state = lock(&queue);
                match state.next(idle.as_ref()) {
                    Work::Leave => return,
                    Work::Wait => drop(changed.wait(state).unwrap_or_else(PoisonError::into_inner)),
                    Work::Try(task) => {
                        drop(state);
                        let mut inquiry = Inquiry { task, trials: Vec::new() };
                        self.add_trial(&mut inquiry, progress, &mut idle, conditions);
                        while inquiry.next() == Next::Retry(Retry::Fresh) && !interrupted() {
                            idle = None;
                            self.add_trial(&mut inquiry, progress, &mut idle, conditions);
                        }
                        lock(&queue).finish(inquiry);
                        changed.notify_all();
                    }
                    Work::RetryQuietly(mut inquiry) => {
                        drop(state);
                        idle = None;
                        super::calm::await_quiet(|| lock(&queue).running.is_empty());
                        spared_cores.get_or_init(spare_half_the_cores);
                        self.retry_quietly(&mut inquiry, progress);
                        lock(&queue).done.push(inquiry);
                    }
                }
            }
        });
        let Queue { waiting, done, .. } = &mut *lock(&queue);
        let untried = waiting.iter().map(|&task| Inquiry { task, trials: Vec::new() });
        done.drain(..).chain(untried).collect()
    }
}

fn work_together(workers: usize, work: impl Fn() + Sync) {
    std::thread::scope(|scope| {
        // This thread works too, so the run goes on if no other can be had.
        for _ in 1..workers {
            let _ = std::thread::Builder::new().spawn_scoped(scope, &work);
        }
        work();
    });
}
