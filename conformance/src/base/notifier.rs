//! Waiting on events. Whatever a check may wait for tells its notifier, and Ctrl-C ends every wait.

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use super::clock;
use super::delays::Delays;
use super::interrupt::interrupted;
use super::sync::lock;

/// A signal handler cannot notify, so waits look for it this often.
const LOOK_UP: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub struct Notifier(Arc<(Mutex<u64>, Condvar)>, Delays);

impl Notifier {
    pub fn notify(&self) {
        *lock(&self.0.0) += 1;
        self.0.1.notify_all();
    }

    /// Time that is held there during a wait moves its deadline.
    pub fn delays(&self) -> &Delays {
        &self.1
    }

    /// The first thing that `look` finds, or `None` once `deadline` has passed.
    pub fn until<T>(&self, deadline: Instant, look: impl FnMut() -> Option<T>) -> Option<T> {
        self.watch(deadline, || None, look)
    }

    /// It also looks at the moment that `alarm` gives.
    pub fn holds_until(
        &self,
        deadline: Instant,
        alarm: impl Fn() -> Option<Instant>,
        mut holds: impl FnMut() -> bool,
    ) -> bool {
        self.watch(deadline, alarm, || holds().then_some(())).is_some()
    }

    fn watch<T>(
        &self,
        deadline: Instant,
        alarm: impl Fn() -> Option<Instant>,
        mut look: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let (events, changed) = &*self.0;
        let held_before = self.delays().total();
        loop {
            let heard = *lock(events);
            let deadline = deadline + (self.delays().total() - held_before);
            let left = deadline.saturating_duration_since(Instant::now());
            let found = look();
            if found.is_some() || left.is_zero() || interrupted() {
                return found;
            }
            let to_alarm = alarm().map_or(left, |at| at.saturating_duration_since(Instant::now()));
            let nap = left.min(to_alarm).min(LOOK_UP);
            drop(changed.wait_timeout_while(lock(events), nap, |now| *now == heard));
        }
    }

    pub fn within<T>(&self, limit: Duration, look: impl FnMut() -> Option<T>) -> Option<T> {
        self.until(Instant::now() + limit, look)
    }

    pub fn holds_within(&self, limit: Duration, mut holds: impl FnMut() -> bool) -> bool {
        self.within(limit, || holds().then_some(())).is_some()
    }
}

/// Lets time pass, for checks that are about time itself.
pub fn pause_until(moment: Instant) {
    Notifier::default().until(moment, || None::<()>);
}

pub fn pause(length: Duration) {
    pause_until(Instant::now() + length);
}

/// Waits for a change that sends no event, and says whether it came.
pub fn poll(limit: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !holds() {
        if Instant::now() >= deadline || interrupted() {
            return false;
        }
        std::thread::sleep(clock::poll_interval());
    }
    true
}
