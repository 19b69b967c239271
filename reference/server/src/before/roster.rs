//! The config's services, as the `job` tool and the gate see them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use shellproof_config::Config;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::begin;
use super::service::{Service, Site};
use super::status::{State, Status};
use crate::job::{Entry, Job, Keep, Notices, Root};
use crate::process::{Engine, lock};

/// Some hosts give up on a call at 60 s.
const LONGEST_RESTART: Duration = Duration::from_secs(45);

pub struct Services {
    all: Vec<Supervised>,
    /// Fires when tool calls may run.
    pub gate: CancellationToken,
}

pub struct Supervised {
    service: Service,
    cap: usize,
    /// Stands for all its runs since it was last started with a full budget.
    job: Mutex<Arc<Job>>,
}

impl Services {
    pub fn start(
        config: &Config,
        engine: Arc<Engine>,
        root: Arc<Root>,
        notices: Notices,
        shutdown: CancellationToken,
    ) -> Self {
        let entries = config.before.iter().map(|it| (it.clone(), watch::Sender::default()));
        let site = Arc::new(Site { engine, root, notices, shutdown, entries: entries.collect() });
        let cap = config.connect.default_cap();
        let start = |index| {
            let output = Keep { bytes: cap, is_logged: true, ..Keep::default() }.begin();
            let service = Service { site: site.clone(), index, output };
            Supervised { job: begin(&service).into(), service, cap }
        };
        let all = (0..config.before.len()).map(start).collect();
        let gate = CancellationToken::new();
        let opens = gate.clone().drop_guard();
        let checked = site.entries.iter().enumerate().filter(|(_, it)| it.0.healthcheck.is_some());
        // Each by itself, since one may be ready only for a while.
        let settle = |(index, _)| {
            let site = site.clone();
            async move { site.until(index, Status::is_settled).await }
        };
        let settled = futures_util::future::join_all(checked.map(settle));
        tokio::spawn(async move { drop((settled.await, opens)) });
        Self { all, gate }
    }

    pub fn named(&self, id: &str) -> Option<&Supervised> {
        self.all.iter().find(|it| it.service.config().place.id == id)
    }

    pub fn list(&self) -> impl Iterator<Item = Arc<Entry>> {
        self.all.iter().map(Supervised::entry)
    }
}

impl Supervised {
    /// As it stands now.
    pub fn entry(&self) -> Arc<Entry> {
        let config = self.service.config();
        Arc::new(Entry {
            id: config.place.id.clone(),
            command: config.command.0.clone(),
            cap: self.cap,
            job: lock(&self.job).clone(),
            service: Some(self.service.status().standing()),
        })
    }

    pub async fn restart(&self) {
        let old = lock(&self.job).clone();
        old.stop().await;
        let mut job = lock(&self.job);
        // Another call may have done it meanwhile.
        if Arc::ptr_eq(&job, &old) {
            *job = begin(&self.service);
        }
    }

    /// Waits until it is ready, or is not going to be.
    pub async fn settled(&self) {
        let is_settled = |it: &Status| it.is_settled() || it.state == State::Failed;
        let _ = tokio::time::timeout(LONGEST_RESTART, self.service.until(is_settled)).await;
    }
}
