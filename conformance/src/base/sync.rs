//! Sharing between the threads that run checks.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// A panic in one check must not take the others down with a poisoned lock.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets a limited number of threads do something at once.
pub struct Semaphore {
    free: Mutex<usize>,
    freed: Condvar,
}

pub struct Permit<'a>(&'a Semaphore);

impl Semaphore {
    pub const fn new(places: usize) -> Self {
        Self { free: Mutex::new(places), freed: Condvar::new() }
    }

    pub fn acquire(&self) -> Permit<'_> {
        let free = self.freed.wait_while(lock(&self.free), |free| *free == 0);
        *free.unwrap_or_else(PoisonError::into_inner) -= 1;
        Permit(self)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        *lock(&self.0.free) += 1;
        self.0.freed.notify_one();
    }
}

/// Lets a check hold up a thread that reads from the server, as a busy host would.
#[derive(Clone, Default)]
pub struct Valve(Arc<(Mutex<bool>, Condvar)>);

/// The valve opens when this is dropped.
pub struct Shut(Valve);

impl Valve {
    pub fn shut(&self) -> Shut {
        *lock(&self.0.0) = true;
        Shut(self.clone())
    }

    pub fn pass(&self) {
        drop(self.0.1.wait_while(lock(&self.0.0), |is_shut| *is_shut));
    }
}

impl Drop for Shut {
    fn drop(&mut self) {
        let (is_shut, opened) = &*self.0.0;
        *lock(is_shut) = false;
        opened.notify_all();
    }
}
