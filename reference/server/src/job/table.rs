//! The jobs that have outlived their first call, by id.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use anyhow::{Context, bail};
use tokio::sync::OwnedSemaphorePermit;

use super::{Job, Notices};
use crate::process::lock;

/// So many of the last to end stay, read or not.
const RECENT_JOBS: usize = 64;
/// Older ones stay until they are read, up to so many in all.
const MAX_FINISHED_JOBS: usize = 256;

pub struct Entry {
    pub id: String,
    pub command: String,
    /// For each read.
    pub cap: usize,
    pub job: Arc<Job>,
    pub service: Option<Standing>,
}

/// What is told of a job that is a service.
pub struct Standing {
    pub state: &'static str,
    pub starts: u64,
    /// Why it is not ready.
    pub trouble: Option<String>,
}

pub struct Table {
    /// Random, so that an id from an earlier server names none of our jobs.
    prefix: String,
    entries: Arc<Mutex<Entries>>,
}

#[derive(Default)]
struct Entries {
    by_number: BTreeMap<u64, Arc<Entry>>,
    /// In the order in which they ended.
    finished: VecDeque<u64>,
    added: u64,
    notices: Notices,
}

impl Table {
    pub fn new(notices: Notices) -> Self {
        let prefix = format!("j{:08x}-", RandomState::new().hash_one(()) as u32);
        Self { prefix, entries: Arc::new(Entries { notices, ..Entries::default() }.into()) }
    }

    /// The job holds `place` until it ends.
    pub fn add(
        &self,
        job: Arc<Job>,
        command: String,
        cap: usize,
        place: OwnedSemaphorePermit,
    ) -> Arc<Entry> {
        let mut entries = lock(&self.entries);
        entries.added += 1;
        let number = entries.added;
        let id = format!("{}{number}", self.prefix);
        let entry = Arc::new(Entry { id, command, cap, job: job.clone(), service: None });
        entries.by_number.insert(number, entry.clone());
        let entries = self.entries.clone();
        tokio::spawn(async move {
            job.ended().await;
            drop(place);
            lock(&entries).note_finished(number);
        });
        entry
    }

    pub fn get(&self, id: &str) -> anyhow::Result<Arc<Entry>> {
        let entries = lock(&self.entries);
        let number = id.strip_prefix(&self.prefix).and_then(|number| number.parse().ok());
        let Some(number) = number.filter(|number| (1..=entries.added).contains(number)) else {
            bail!("unknown job {id:.80}; with no id, job lists those that it knows");
        };
        let dropped =
            || format!("unknown job {id:.80}: it has ended, and was dropped with its output");
        entries.by_number.get(&number).cloned().with_context(dropped)
    }

    /// Oldest first.
    pub fn list(&self) -> Vec<Arc<Entry>> {
        lock(&self.entries).by_number.values().cloned().collect()
    }
}

impl Entries {
    fn note_finished(&mut self, number: u64) {
        self.finished.push_back(number);
        let older = self.finished.iter().take(self.finished.len().saturating_sub(RECENT_JOBS));
        let is_read_out = |number: &u64| lock(&self.by_number[number].job.output).is_read_out;
        for number in older.copied().filter(is_read_out).collect::<Vec<_>>() {
            self.by_number.remove(&number);
        }
        self.finished.retain(|number| self.by_number.contains_key(number));
        if self.finished.len() > MAX_FINISHED_JOBS
            && let Some(entry) = self.finished.pop_front().and_then(|it| self.by_number.remove(&it))
        {
            self.notices.add(format!(
                "job {} ended unread, and was dropped to make room: its status and {} bytes of \
                 output are omitted",
                entry.id,
                entry.job.unread_bytes()
            ));
        }
    }
}
