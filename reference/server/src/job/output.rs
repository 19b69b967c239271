//! A job's stdout and stderr between one read and the next.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::saved::{Saved, Spool, Store};
use super::search::{MAX_UNTIL_BYTES, Search};
use super::{Capture, Rendered};

/// What is kept of each stream.
#[derive(Default)]
pub struct Keep {
    /// The largest cap that a read may have.
    pub bytes: usize,
    /// Where a stream that is cut is kept whole.
    pub store: Option<Arc<Store>>,
}

/// What one read gives of a stream.
#[derive(Default)]
pub struct Stream {
    pub text: String,
    pub truncated: bool,
    /// Bytes that `text` stands for.
    pub new: u64,
    /// Bytes written since the start.
    pub total: u64,
    pub saved: Option<Saved>,
}

pub struct Output {
    records: [Record; 2],
    searches: Vec<Search>,
}

struct Record {
    unread: Capture,
    /// The text of a search may have begun here.
    last_read: Vec<u8>,
    total: u64,
    spool: Option<Spool>,
}

impl Output {
    pub fn new(keep: Keep) -> Self {
        let record = |name| Record {
            unread: Capture::new(keep.bytes),
            last_read: Vec::new(),
            total: 0,
            spool: keep.store.clone().map(|store| Spool::new(store, name, keep.bytes)),
        };
        Self { records: ["stdout", "stderr"].map(record), searches: Vec::new() }
    }

    pub fn push(&mut self, stream: usize, bytes: &[u8]) {
        let record = &mut self.records[stream];
        record.total += bytes.len() as u64;
        record.unread.push(bytes);
        if let Some(spool) = &mut record.spool {
            spool.push(bytes);
        }
        self.searches.retain(Search::goes_on);
        for search in &mut self.searches {
            search.feed(stream, bytes);
        }
    }

    pub fn close(&mut self) {
        self.records.iter_mut().flat_map(|record| &mut record.spool).for_each(Spool::close);
    }

    pub fn unread_bytes(&self) -> u64 {
        self.records.iter().map(|record| record.unread.total()).sum()
    }

    /// Fires `found` when `text` ends in output that is unread now, or yet to come.
    pub fn search(&mut self, text: &str, found: CancellationToken) {
        let mut search = Search::new(text, found);
        for (stream, Record { unread, last_read, total, spool }) in self.records.iter().enumerate()
        {
            search.resume_after(stream, last_read);
            let (head, omitted, tail) = unread.parts();
            search.feed(stream, head);
            if omitted > 0 {
                if let Some(spool) = spool {
                    let start = total - unread.total() + head.len() as u64;
                    spool.replay(start, |bytes| search.feed(stream, bytes));
                }
                search.resume_after(stream, b"");
            }
            search.feed(stream, &tail);
        }
        self.searches.retain(Search::goes_on);
        self.searches.push(search);
    }

    pub fn read(
        &mut self,
        has_ended: bool,
        fit: impl FnOnce([&Capture; 2]) -> [Rendered; 2],
    ) -> [Stream; 2] {
        let captures = self.records.each_mut().map(|record| record.take(has_ended));
        let mut rendered = fit(captures.each_ref());
        [0, 1].map(|stream| {
            let Rendered { text, truncated } = std::mem::take(&mut rendered[stream]);
            let Record { total, spool, .. } = &mut self.records[stream];
            let saved = spool.as_mut().and_then(|spool| spool.saved(truncated));
            Stream { text, truncated, new: captures[stream].total(), total: *total, saved }
        })
    }
}

impl Record {
    fn take(&mut self, has_ended: bool) -> Capture {
        let taken = self.unread.take(has_ended);
        if !has_ended {
            self.last_read.extend(taken.last_bytes(MAX_UNTIL_BYTES));
            self.last_read.drain(..self.last_read.len().saturating_sub(MAX_UNTIL_BYTES));
        }
        taken
    }
}

#[cfg(test)]
mod tests;
