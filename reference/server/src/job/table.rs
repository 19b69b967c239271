//! The jobs that have outlived their first call, by id.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use tokio::sync::OwnedSemaphorePermit;

use super::Job;
use crate::process::lock;

pub const MAX_FINISHED_JOBS: usize = 64;

pub struct Entry {
    pub id: String,
    pub command: String,
    /// For each read.
    pub cap: usize,
    pub job: Arc<Job>,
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
}

impl Table {
    pub fn new() -> Self {
        let prefix = format!("j{:08x}-", RandomState::new().hash_one(()) as u32);
        Self { prefix, entries: Arc::default() }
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
        let entry = Arc::new(Entry { id, command, cap, job: job.clone() });
        entries.by_number.insert(number, entry.clone());
        let entries = self.entries.clone();
        tokio::spawn(async move {
            job.ended().await;
            drop(place);
            lock(&entries).note_finished(number);
        });
        entry
    }

    pub fn get(&self, id: &str) -> Option<Arc<Entry>> {
        let number = id.strip_prefix(&self.prefix)?.parse().ok()?;
        lock(&self.entries).by_number.get(&number).cloned()
    }

    /// Oldest first.
    pub fn list(&self) -> Vec<Arc<Entry>> {
        lock(&self.entries).by_number.values().cloned().collect()
    }
}

impl Entries {
    fn note_finished(&mut self, number: u64) {
        self.finished.push_back(number);
        if self.finished.len() > MAX_FINISHED_JOBS
            && let Some(oldest) = self.finished.pop_front()
        {
            self.by_number.remove(&oldest);
        }
    }
}
