//! The process engine: starts each command in a tree of its own, and empties that tree.

mod ending;
mod guardian;
pub mod os;
mod session;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio_util::task::TaskTracker;

pub use self::ending::{Exit, Grace, Sweep};
pub use self::guardian::Guardian;
use self::os::{Launch, Tree, Trees};
pub use self::session::Session;

/// How long a reply waits for what its command left behind, and the server's exit for what still
/// runs. The contract allows each 2 s, and killing a large tree on a busy machine takes the rest.
const SHORT_GRACE: Duration = Duration::from_millis(1500);
/// Another user's process, or one stuck in the kernel, must not be waited for for ever.
const GIVE_UP: Duration = Duration::from_millis(1000);
/// Orphans are collected in batches, so that a busy server does not look after every exit.
const COLLECT_INTERVAL: Duration = Duration::from_millis(50);

pub type Environment = BTreeMap<OsString, OsString>;

pub struct Engine {
    trees: Arc<Trees>,
    guardian: Mutex<Guardian>,
    sessions: TaskTracker,
}

impl Engine {
    pub fn start(guardian: Guardian) -> io::Result<Arc<Self>> {
        let (trees, guardian) = (Arc::new(Trees::new()?), Mutex::new(guardian));
        let engine = Arc::new(Self { trees, guardian, sessions: TaskTracker::new() });
        tokio::spawn(engine.clone().keep_collecting());
        Ok(engine)
    }

    pub fn spawn(self: &Arc<Self>, launch: Launch, grace: Grace) -> io::Result<Session> {
        let slot = lock(&self.guardian).free_slot()?;
        slot.prepare(grace);
        Ok(Session::new(self.clone(), Tree::spawn(&self.trees, launch, slot)?, grace))
    }

    /// Waits until every session has been ended by its owner, or leaves the rest to the guardian.
    pub async fn stop(&self) {
        self.sessions.close();
        let _ = tokio::time::timeout(SHORT_GRACE, self.sessions.wait()).await;
        self.collect_orphans();
        let mut guardian = lock(&self.guardian);
        if self.sessions.is_empty() || guardian.hand_over().is_err() {
            guardian.dismiss();
        }
    }

    async fn keep_collecting(self: Arc<Self>) {
        while !self.sessions.is_closed() {
            let all_collected = self.collect_orphans();
            let is_guarded = lock(&self.guardian).keep_running().is_ok();
            if all_collected && is_guarded {
                self.trees.after_exits(COLLECT_INTERVAL).await;
            } else {
                tokio::time::sleep(COLLECT_INTERVAL).await;
            }
        }
    }

    fn collect_orphans(&self) -> bool {
        self.trees.collect_orphans(|child| lock(&self.guardian).note_reaped(child))
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
