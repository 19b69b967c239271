//! Keeps a stream whole, so that the part which a reply cuts can be looked up.

mod store;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

pub use self::store::Store;

const MAX_STREAM_BYTES: usize = 64 << 20;
const REPLAY_SIZE: usize = 64 << 10;

pub enum Saved {
    Whole(PathBuf),
    /// The file holds only this many of the first bytes.
    Head(PathBuf, usize),
    /// Why there is no file.
    Lost(String),
}

/// One stream on its way to a file. It stays in memory for as long as it may fit in a reply.
pub struct Spool {
    store: Arc<Store>,
    name: &'static str,
    memory_limit: usize,
    place: Place,
    length: usize,
    is_whole: bool,
    is_closed: bool,
}

enum Place {
    Memory(Vec<u8>),
    /// Its number in the store.
    File(u64),
    Lost(String),
}

impl Spool {
    pub fn new(store: Arc<Store>, name: &'static str, memory_limit: usize) -> Self {
        let place = Place::Memory(Vec::new());
        Self { store, name, memory_limit, place, length: 0, is_whole: true, is_closed: false }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let room = MAX_STREAM_BYTES - self.length;
        self.is_whole &= bytes.len() <= room;
        let bytes = &bytes[..bytes.len().min(room)];
        self.length += bytes.len();
        if self.length > self.memory_limit {
            self.move_to_disk();
        }
        self.append(bytes);
    }

    /// No more bytes will come.
    pub fn close(&mut self) {
        self.is_closed = true;
        if let Place::File(number) = self.place {
            self.store.close(number);
        }
    }

    /// Where the stream is, unless it has never needed a file.
    pub fn saved(&mut self, is_cut: bool) -> Option<Saved> {
        if is_cut {
            self.move_to_disk();
        }
        Some(match &self.place {
            Place::Memory(_) => return None,
            Place::Lost(reason) => Saved::Lost(reason.clone()),
            Place::File(number) => match self.store.path(*number) {
                Ok(path) if self.is_whole => Saved::Whole(path),
                Ok(path) => Saved::Head(path, self.length),
                Err(error) => Saved::Lost(error.to_string()),
            },
        })
    }

    /// Hands `sink` what the file holds from `start` on.
    pub fn replay(&self, mut start: u64, mut sink: impl FnMut(&[u8])) {
        let Place::File(number) = self.place else { return };
        let Ok(file) = self.store.path(number).and_then(File::open) else { return };
        let mut buffer = vec![0; REPLAY_SIZE];
        while start < self.length as u64
            && let Ok(length @ 1..) = file.read_at(&mut buffer, start)
        {
            sink(&buffer[..length]);
            start += length as u64;
        }
    }

    fn move_to_disk(&mut self) {
        let Place::Memory(held) = &mut self.place else { return };
        let held = std::mem::take(held);
        self.place = match self.store.create(self.name) {
            Ok(number) => Place::File(number),
            Err(error) => Place::Lost(error.to_string()),
        };
        self.append(&held);
        if self.is_closed {
            self.close();
        }
    }

    fn append(&mut self, bytes: &[u8]) {
        match &mut self.place {
            Place::Memory(held) => held.extend_from_slice(bytes),
            Place::File(number) => {
                if let Err(error) = self.store.append(*number, bytes) {
                    self.place = Place::Lost(error.to_string());
                }
            }
            Place::Lost(_) => {}
        }
    }
}
