//! The machines behind the gateway. They share nothing, so a dead one delays no other.

mod call;
mod child;
mod connect;
mod link;
mod wire;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use shellproof_common::exec::MAX_CALLS_IN_FLIGHT;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

pub use self::call::Reply;
use self::call::Ticket;
use self::connect::Attempt;
use self::link::Link;
pub use self::link::Progress;
use crate::config::Server;
use crate::environment::{self, Environment};
use crate::failure::{Failure, Kind};
use crate::server_id::ServerId;
use crate::token::Token;

/// Longer than stopping a child takes, so that only a stalled disk or kernel reaches it.
const STOP_LIMIT: Duration = Duration::from_secs(4);

pub struct Fleet {
    machines: Mutex<BTreeMap<ServerId, Arc<Machine>>>,
    environment: watch::Sender<Environment>,
    tasks: TaskTracker,
    shutdown: CancellationToken,
}

pub struct Machine {
    pub id: ServerId,
    pub server: Server,
    environment: watch::Receiver<Environment>,
    places: Semaphore,
    /// The latest attempt to connect. All the calls that arrive during it share it.
    attempt: Mutex<Option<watch::Receiver<Attempt>>>,
    tasks: TaskTracker,
    shutdown: CancellationToken,
}

impl Fleet {
    pub fn new(shutdown: &CancellationToken) -> Self {
        Self {
            machines: Mutex::default(),
            environment: watch::Sender::new(std::env::vars_os().collect()),
            tasks: TaskTracker::new(),
            shutdown: shutdown.clone(),
        }
    }

    /// Makes `servers` the fleet. One whose entry has not changed keeps its link.
    pub fn enlist(&self, servers: BTreeMap<ServerId, Server>, tokens: &[Token]) {
        self.environment.send_modify(|variables| environment::withhold(tokens, variables));
        let mut machines = self.machines.lock().unwrap_or_else(PoisonError::into_inner);
        let outdated = machines.extract_if(.., |id, it| servers.get(id) != Some(&it.server));
        for (_, machine) in outdated {
            self.tasks.spawn(machine.retire());
        }
        for (id, server) in servers {
            machines.entry(id).or_insert_with(|| {
                Arc::new(Machine {
                    id,
                    server,
                    environment: self.environment.subscribe(),
                    places: Semaphore::new(MAX_CALLS_IN_FLIGHT),
                    attempt: Mutex::new(None),
                    tasks: self.tasks.clone(),
                    shutdown: self.shutdown.child_token(),
                })
            });
        }
    }

    pub fn get(&self, id: ServerId) -> Option<Arc<Machine>> {
        self.machines.lock().unwrap_or_else(PoisonError::into_inner).get(&id).cloned()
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
        Ok(Ticket { machine: self, link: self.link().await?, _place: place })
    }

    pub async fn try_to_connect(self: &Arc<Self>) {
        let _ = self.link().await;
    }

    /// Closes the link once its calls are over.
    async fn retire(self: Arc<Self>) {
        let _all_places = self.places.acquire_many(MAX_CALLS_IN_FLIGHT as u32).await;
        self.shutdown.cancel();
    }

    async fn link(self: &Arc<Self>) -> Result<Arc<Link>, Failure> {
        let outcome =
            async { self.current_attempt().wait_for(Option::is_some).await.ok()?.clone() };
        let outcome = self.shutdown.run_until_cancelled(outcome).await;
        outcome.flatten().unwrap_or_else(|| Err(shutting_down()))
    }

    fn current_attempt(self: &Arc<Self>) -> watch::Receiver<Attempt> {
        let mut latest = self.attempt.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|attempt| attempt.borrow().is_some() && !is_up(&attempt.borrow()));
        let start = || {
            let (report, attempt) = watch::channel(None);
            self.tasks.spawn(connect::run(self.clone(), report));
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

#[cfg(test)]
mod tests;
