//! What happens between calls, and which the next result must tell.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::process::lock;

const MAX_NOTICES: usize = 10;

#[derive(Clone, Default)]
pub struct Notices(Arc<Mutex<Waiting>>);

#[derive(Default)]
struct Waiting {
    notices: Vec<String>,
    left_out: usize,
    latest: BTreeMap<Topic, String>,
}

/// A kind of news, and the number of the service that it is about.
type Topic = (News, usize);

/// Causes stand before what follows from them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    Run,
    Health,
    Order,
}

impl Notices {
    pub fn add(&self, notice: String) {
        let mut waiting = lock(&self.0);
        if waiting.notices.len() < MAX_NOTICES {
            waiting.notices.push(notice);
        } else {
            waiting.left_out += 1;
        }
    }

    /// In place of any on that topic which has not been given yet.
    pub fn replace(&self, topic: Topic, notice: String) {
        lock(&self.0).latest.insert(topic, notice);
    }

    pub fn withdraw(&self, topic: Topic) {
        lock(&self.0).latest.remove(&topic);
    }

    /// Each is given once.
    pub fn take(&self) -> Vec<String> {
        let Waiting { mut notices, mut left_out, latest } = std::mem::take(&mut *lock(&self.0));
        left_out += latest.len().saturating_sub(MAX_NOTICES);
        notices.extend(latest.into_values().take(MAX_NOTICES));
        notices.extend((left_out > 0).then(|| format!("{left_out} more such notices are omitted")));
        notices
    }
}
