//! Waiting on events. Whatever a check may wait for rings its bell, and Ctrl-C ends every wait.

use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A signal handler cannot ring a bell, so waits look for it this often.
const LOOK_UP: Duration = Duration::from_millis(50);

pub static INTERRUPTED_BY: AtomicI32 = AtomicI32::new(0);

pub fn interrupted() -> bool {
    INTERRUPTED_BY.load(SeqCst) != 0
}

/// A panic in one check must not take the others down with a poisoned lock.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone, Default)]
pub struct Bell(Arc<(Mutex<u64>, Condvar)>);

impl Bell {
    pub fn ring(&self) {
        *lock(&self.0.0) += 1;
        self.0.1.notify_all();
    }

    /// The first thing that `look` finds, or `None` once `deadline` has passed.
    pub fn until<T>(&self, deadline: Instant, mut look: impl FnMut() -> Option<T>) -> Option<T> {
        let (rings, rung) = &*self.0;
        loop {
            let (heard, left) = (*lock(rings), deadline.saturating_duration_since(Instant::now()));
            let found = look();
            if found.is_some() || left.is_zero() || interrupted() {
                return found;
            }
            drop(rung.wait_timeout_while(lock(rings), left.min(LOOK_UP), |now| *now == heard));
        }
    }

    pub fn within<T>(&self, limit: Duration, look: impl FnMut() -> Option<T>) -> Option<T> {
        self.until(Instant::now() + limit, look)
    }
}

/// Lets time pass, for checks that are about time itself.
pub fn pause_until(moment: Instant) {
    Bell::default().until(moment, || None::<()>);
}

pub fn pause(length: Duration) {
    pause_until(Instant::now() + length);
}

/// Waits for a change that sends no event.
pub fn poll<T>(limit: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + limit;
    loop {
        let found = look();
        if found.is_some() || Instant::now() >= deadline || interrupted() {
            return found;
        }
        std::thread::sleep(crate::timing::poll());
    }
}

/// Lets a limited number of threads do something at once.
pub struct Turnstile {
    free: Mutex<usize>,
    freed: Condvar,
}

pub struct Turn<'a>(&'a Turnstile);

impl Turnstile {
    pub const fn new(places: usize) -> Self {
        Self { free: Mutex::new(places), freed: Condvar::new() }
    }

    pub fn enter(&self) -> Turn<'_> {
        let free = self.freed.wait_while(lock(&self.free), |free| *free == 0);
        *free.unwrap_or_else(PoisonError::into_inner) -= 1;
        Turn(self)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *lock(&self.0.free) += 1;
        self.0.freed.notify_one();
    }
}
