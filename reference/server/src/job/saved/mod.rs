//! Keeps a stream whole, so that the part which a reply cuts can be looked up and searched.

mod files;
mod folder;
mod store;

use std::fs::File;
use std::io::Cursor;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use self::files::Ticket;
pub use self::store::Store;
use super::search::{Scan, scan};

const MAX_STREAM_BYTES: usize = 64 << 20;

pub enum Saved {
    Whole(PathBuf),
    /// The file holds only this many of the first bytes.
    Head(PathBuf, u64),
    /// Why there is no file.
    Lost(String),
}

/// One stream on its way to a file. It stays in memory for as long as it may fit in a reply, and
/// without a store it keeps no more than that.
pub struct Spool {
    store: Option<Arc<Store>>,
    name: &'static str,
    memory_limit: usize,
    pub place: Place,
    length: usize,
    is_closed: bool,
}

/// Where the stream's first bytes are. A clone can wait for the disk while the stream goes on.
#[derive(Clone)]
pub enum Place {
    Memory(Arc<Vec<u8>>),
    File(Arc<Store>, Arc<Ticket>),
}

impl Spool {
    pub fn new(store: Option<Arc<Store>>, name: &'static str, memory_limit: usize) -> Self {
        let place = Place::Memory(Arc::default());
        Self { store, name, memory_limit, place, length: 0, is_closed: false }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let limit = if self.store.is_some() { MAX_STREAM_BYTES } else { self.memory_limit };
        let bytes = &bytes[..bytes.len().min(limit - self.length)];
        self.length += bytes.len();
        match &mut self.place {
            _ if bytes.is_empty() => {}
            Place::Memory(held) => Arc::make_mut(held).extend_from_slice(bytes),
            Place::File(store, ticket) if ticket.check().is_ok() => {
                store.append(ticket, bytes.into())
            }
            Place::File(..) => {}
        }
        if self.length > self.memory_limit {
            self.move_to_disk();
        }
    }

    pub fn store_in_use(&self) -> Option<Arc<Store>> {
        let Place::File(store, ticket) = &self.place else { return None };
        (self.length < MAX_STREAM_BYTES && ticket.check().is_ok()).then(|| store.clone())
    }

    /// No more bytes will come.
    pub fn close(&mut self) {
        self.is_closed = true;
        if let Place::File(store, ticket) = &self.place {
            store.close(ticket.clone());
        }
    }

    pub fn move_to_disk(&mut self) {
        let (Place::Memory(held), Some(store)) = (&mut self.place, &self.store) else { return };
        let ticket = store.ticket(self.name);
        store.append(&ticket, Arc::unwrap_or_clone(std::mem::take(held)));
        self.place = Place::File(store.clone(), ticket);
        if self.is_closed {
            self.close();
        }
    }
}

impl Place {
    /// Where a stream of `total` bytes is, unless it has never needed a file.
    pub async fn saved(self, total: u64) -> Option<Saved> {
        let Self::File(store, ticket) = self else { return None };
        Some(match store.ask(move |files| files.look_up(&ticket, true)).await {
            Ok((path, bytes)) if bytes >= total => Saved::Whole(path),
            Ok((path, bytes)) => Saved::Head(path, bytes),
            Err(error) => Saved::Lost(error.to_string()),
        })
    }

    /// Looks for `text` where it would overlap one of `gaps`.
    pub async fn scan(self, text: &str, gaps: Vec<Range<u64>>) -> Scan {
        let blind =
            Scan { is_found: false, unsearched: gaps.iter().map(|it| it.end - it.start).sum() };
        let text = text.to_owned();
        let scanned = match self {
            _ if gaps.is_empty() => return blind,
            Self::Memory(held) => scan(Cursor::new(&**held), held.len() as u64, &text, &gaps),
            Self::File(store, ticket) => {
                let in_file = move |files: &mut files::Files| {
                    let (path, length) = files.look_up(&ticket, false)?;
                    scan(File::open(path)?, length, &text, &gaps)
                };
                store.ask(in_file).await
            }
        };
        scanned.unwrap_or(blind)
    }
}

#[cfg(test)]
mod tests;
