//! A job's stdout and stderr between one read and the next.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::saved::{Place, Saved, Spool, Store};
use super::search::{MAX_UNTIL_BYTES, Search};
use super::{Capture, Rendered};

const MAX_CUTS: usize = 1024;

/// What is kept of each stream.
#[derive(Default)]
pub struct Keep {
    /// The largest cap that a read may have.
    pub bytes: usize,
    /// Whether there may be more than one read.
    pub may_be_job: bool,
    /// Where a stream that is cut is kept whole.
    pub store: Option<Arc<Store>>,
    /// Whether it also goes to the server's log.
    pub is_logged: bool,
}

/// The output of one command, or of several in turn.
pub type Transcript = Arc<Mutex<Output>>;

impl Keep {
    pub fn begin(self) -> Transcript {
        Arc::new(Output::new(self).into())
    }
}

/// What one read gives of a stream.
#[derive(Default)]
pub struct Stream {
    pub text: String,
    pub truncated: bool,
    /// Bytes that `text` shows as U+FFFD.
    pub replaced: usize,
    /// Bytes that `text` stands for.
    pub new: u64,
    /// Bytes written since the start.
    pub total: u64,
    pub saved: Option<Saved>,
}

/// What a search found in output that had been cut before it began.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Past {
    Unread,
    /// In a part that an earlier reply left out.
    CutFromReply,
    /// Not in what was kept, which lacks so many bytes.
    Absent {
        unsearched: u64,
    },
}

pub struct Output {
    records: [Record; 2],
    searches: Vec<Search>,
    /// The text that was found last, and each stream's length then. It is not found there twice.
    announced: (String, [u64; 2]),
    /// Whether a read has given the job's end.
    pub is_read_out: bool,
    pub is_saved: bool,
    /// What the log has yet to get, if it gets any.
    pub for_log: Option<Vec<u8>>,
}

struct Record {
    unread: Capture,
    /// The text of a search may have begun here.
    last_read: Vec<u8>,
    /// What reads have left out.
    cuts: Vec<Range<u64>>,
    total: u64,
    spool: Spool,
}

impl Output {
    pub fn new(keep: Keep) -> Self {
        let spooled = if keep.may_be_job || keep.store.is_some() { keep.bytes } else { 0 };
        let record = |name| Record {
            unread: Capture::new(keep.bytes),
            last_read: Vec::new(),
            cuts: Vec::new(),
            total: 0,
            spool: Spool::new(keep.store.clone(), name, spooled),
        };
        let records = ["stdout", "stderr"].map(record);
        Self {
            records,
            searches: Vec::new(),
            announced: Default::default(),
            is_read_out: false,
            is_saved: keep.store.is_some(),
            for_log: keep.is_logged.then(Vec::new),
        }
    }

    pub fn push(&mut self, stream: usize, bytes: &[u8]) {
        let record = &mut self.records[stream];
        record.total += bytes.len() as u64;
        record.unread.push(bytes);
        record.spool.push(bytes);
        self.for_log.iter_mut().for_each(|waiting| waiting.extend_from_slice(bytes));
        self.searches.retain(Search::goes_on);
        for search in &mut self.searches {
            search.feed(stream, bytes);
        }
    }

    /// The store that the stream's next bytes go to, if any do.
    pub fn store_in_use(&self, stream: usize) -> Option<Arc<Store>> {
        self.records[stream].spool.store_in_use()
    }

    pub fn close(&mut self) {
        self.records.iter_mut().for_each(|record| record.spool.close());
    }

    pub fn unread_bytes(&self) -> u64 {
        self.records.iter().map(|record| record.unread.total()).sum()
    }

    /// Fires `found` when `text` ends in unread output that is in memory, or is yet to come. The
    /// future looks in what was cut.
    pub fn search(
        &mut self,
        text: &str,
        found: CancellationToken,
    ) -> impl Future<Output = Past> + use<> {
        let mut search = Search::new(text, found);
        let (mut unread_gaps, mut cuts) = (Vec::new(), Vec::new());
        for (stream, record) in self.records.iter().enumerate() {
            search.resume_after(stream, &record.last_read);
            let (head, omitted, tail) = record.unread.parts();
            search.feed(stream, head);
            let place = || record.spool.place.clone();
            if omitted > 0 {
                let end = record.total - tail.len() as u64;
                unread_gaps.push((
                    Past::Unread,
                    place(),
                    std::iter::once(end - omitted..end).collect(),
                ));
                search.resume_after(stream, b"");
            }
            search.feed(stream, &tail);
            let from = if self.announced.0 == text { self.announced.1[stream] } else { 0 };
            let later = record.cuts.iter().filter(|cut| cut.end > from);
            cuts.push((
                Past::CutFromReply,
                place(),
                later.map(|it| it.start.max(from)..it.end).collect(),
            ));
        }
        self.searches.retain(Search::goes_on);
        self.searches.push(search);
        let text = text.to_owned();
        async move {
            let mut unsearched = 0;
            for (past, place, gaps) in unread_gaps.into_iter().chain(cuts) {
                let scan = place.scan(&text, gaps).await;
                if scan.is_found {
                    return past;
                }
                unsearched += scan.unsearched;
            }
            Past::Absent { unsearched }
        }
    }

    pub fn note_found(&mut self, text: &str) {
        self.announced = (text.into(), self.records.each_ref().map(|record| record.total));
    }

    pub fn forget_cuts(&mut self) {
        self.records.iter_mut().for_each(|record| record.cuts.clear());
    }

    /// Each stream, and the place to ask for its `saved`.
    pub fn read(
        &mut self,
        has_ended: bool,
        fit: impl FnOnce([&Capture; 2]) -> [Rendered; 2],
    ) -> [(Stream, Place); 2] {
        self.is_read_out |= has_ended;
        let captures = self.records.each_mut().map(|record| record.take(has_ended));
        let mut rendered = fit(captures.each_ref());
        [0, 1].map(|stream| {
            let (record, new) = (&mut self.records[stream], captures[stream].total());
            let truncated = rendered[stream].is_cut();
            let Rendered { text, omitted, replaced } = std::mem::take(&mut rendered[stream]);
            if truncated {
                let start = record.total - record.unread.total() - new;
                record.note_cut(start + omitted.start..start + omitted.end);
            }
            let stream =
                Stream { text, truncated, replaced, new, total: record.total, saved: None };
            (stream, record.spool.place.clone())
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

    fn note_cut(&mut self, cut: Range<u64>) {
        self.spool.move_to_disk();
        if self.cuts.len() == MAX_CUTS {
            // The oldest two become one, with what was read between them.
            self.cuts[0].start = self.cuts.remove(0).start;
        }
        self.cuts.push(cut);
    }
}

#[cfg(test)]
mod tests;
