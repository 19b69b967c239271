//! The machines behind the gateway. They share nothing, so a dead one delays no other.

mod call;
mod child;
mod link;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use shellproof_common::exec::MAX_CALLS_IN_FLIGHT;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

pub use self::call::{Reply, Ticket};
pub use self::link::Progress;
use self::link::{Attempt, Link};
use crate::config::Server;
use crate::environment::Environment;
use crate::failure::{Failure, Kind};
use crate::server_id::ServerId;

/// Longer than stopping a child takes, so that only a stalled disk or kernel reaches it.
const STOP_LIMIT: Duration = Duration::from_secs(4);

pub struct Fleet {
    machines: BTreeMap<ServerId, Arc<Machine>>,
    tasks: TaskTracker,
    shutdown: CancellationToken,
}

pub struct Machine {
    pub id: ServerId,
    pub server: Server,
    environment: Arc<Environment>,
    places: Semaphore,
    /// The latest attempt to connect. All the calls that arrive during it share it.
    attempt: Mutex<Option<watch::Receiver<Attempt>>>,
    tasks: TaskTracker,
    shutdown: CancellationToken,
}

impl Fleet {
    pub fn new(
        servers: BTreeMap<ServerId, Server>,
        environment: Environment,
        shutdown: &CancellationToken,
    ) -> Self {
        let environment = Arc::new(environment);
        let tasks = TaskTracker::new();
        let machine = |(id, server)| {
            let machine = Machine {
                id,
                server,
                environment: environment.clone(),
                places: Semaphore::new(MAX_CALLS_IN_FLIGHT),
                attempt: Mutex::new(None),
                tasks: tasks.clone(),
                shutdown: shutdown.clone(),
            };
            (id, Arc::new(machine))
        };
        let machines = servers.into_iter().map(machine).collect();
        Self { machines, tasks, shutdown: shutdown.clone() }
    }

    pub fn get(&self, id: ServerId) -> Option<&Arc<Machine>> {
        self.machines.get(&id)
    }

    /// Held by a call, so that its last audit line is written before the gateway exits.
    pub fn keep_running(&self) -> TaskTrackerToken {
        self.tasks.token()
    }

    /// Ends after a shutdown, once every child is gone and every call is over.
    pub async fn stopped(&self) {
        self.shutdown.cancelled().await;
        self.tasks.close();
        let _ = tokio::time::timeout(STOP_LIMIT, self.tasks.wait()).await;
    }
}

impl Machine {
    pub fn is_connected(&self) -> bool {
        let attempt = self.attempt.lock().unwrap_or_else(PoisonError::into_inner);
        attempt.as_ref().is_some_and(|attempt| is_up(&attempt.borrow()))
    }

    /// Takes a place for one call, and connects if need be. Nothing is sent yet.
    pub async fn reserve(self: &Arc<Self>) -> Result<Ticket<'_>, Failure> {
        let place = self.places.try_acquire().map_err(|_| {
            Kind::Busy.because(format!(
                "{self} has too many calls in flight (the limit is {MAX_CALLS_IN_FLIGHT}); try \
                 again later"
            ))
        })?;
        let link = self.shutdown.run_until_cancelled(self.link()).await;
        let link = link.ok_or_else(shutting_down)??;
        Ok(Ticket { machine: self, link, _place: place })
    }

    async fn link(self: &Arc<Self>) -> Result<Arc<Link>, Failure> {
        let mut attempt = self.current_attempt();
        let outcome = attempt.wait_for(Option::is_some).await.ok().and_then(|over| over.clone());
        outcome.unwrap_or_else(|| Err(shutting_down()))
    }

    fn current_attempt(self: &Arc<Self>) -> watch::Receiver<Attempt> {
        let mut latest = self.attempt.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|attempt| attempt.borrow().is_some() && !is_up(&attempt.borrow()));
        let start = || {
            let (report, attempt) = watch::channel(None);
            self.tasks.spawn(link::run(self.clone(), report));
            attempt
        };
        latest.get_or_insert_with(start).clone()
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        write!(output, "server {} ({})", self.id, self.server.name)
    }
}

fn is_up(attempt: &Attempt) -> bool {
    matches!(attempt, Some(Ok(link)) if link.is_open())
}

fn shutting_down() -> Failure {
    Kind::ShuttingDown.because("the gateway is shutting down")
}
