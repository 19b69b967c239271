//! Gathers the replies to a batch into one array, as protocol 2025-03-26 asks.

use std::collections::HashSet;

use rmcp::model::RequestId;

use crate::MAX_REPLY_BYTES;

#[derive(Default)]
pub struct Batches {
    open: Vec<Batch>,
}

#[derive(Default)]
pub struct Batch {
    /// By our ids.
    pub awaited: HashSet<RequestId>,
    /// An array so far, without its end.
    replies: Vec<u8>,
}

impl Batch {
    pub fn push(&mut self, reply: &[u8]) {
        self.replies.push(if self.replies.is_empty() { b'[' } else { b',' });
        self.replies.extend_from_slice(reply);
    }

    /// An empty array is never sent.
    fn take_array(&mut self) -> Option<Vec<u8>> {
        let mut array = std::mem::take(&mut self.replies);
        array.push(b']');
        (array.len() > 1).then_some(array)
    }
}

impl Batches {
    pub fn add(&mut self, batch: Batch) {
        self.open.push(batch);
    }

    /// Keeps `reply` if a batch awaits it, and returns what is to be written now. Replies that are
    /// too large together go as several arrays, so that neither a line nor our memory has to grow.
    pub fn hold(&mut self, request: &RequestId, reply: Vec<u8>) -> Vec<Vec<u8>> {
        let Some(index) = self.open.iter().position(|it| it.awaited.contains(request)) else {
            return vec![reply];
        };
        let held: usize = self.open.iter().map(|batch| batch.replies.len()).sum();
        let mut early = Vec::new();
        if held + reply.len() + ",]\n".len() > MAX_REPLY_BYTES {
            early.extend(self.open.iter_mut().filter_map(Batch::take_array));
        }
        self.open[index].push(&reply);
        early
    }

    /// The arrays of those whose requests are all answered or cancelled.
    pub fn take_finished(&mut self, is_awaited: impl Fn(&RequestId) -> bool) -> Vec<Vec<u8>> {
        let finished = self.open.extract_if(.., |batch| {
            batch.awaited.retain(&is_awaited);
            batch.awaited.is_empty()
        });
        finished.filter_map(|mut batch| batch.take_array()).collect()
    }
}
