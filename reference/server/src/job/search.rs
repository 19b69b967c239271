//! Looks for a text in two streams, however they are divided into pieces.

use memchr::memmem::Finder;
use tokio_util::sync::CancellationToken;

pub const MAX_UNTIL_BYTES: usize = 1024;

pub struct Search {
    finder: Finder<'static>,
    /// Each stream's last bytes: one fewer than the text has.
    seams: [Vec<u8>; 2],
    found: CancellationToken,
}

impl Search {
    pub fn new(text: &str, found: CancellationToken) -> Self {
        Self { finder: Finder::new(text).into_owned(), seams: Default::default(), found }
    }

    pub fn goes_on(&self) -> bool {
        !self.found.is_cancelled()
    }

    /// The text may begin in `bytes`, but does not count if it ends there.
    pub fn resume_after(&mut self, stream: usize, bytes: &[u8]) {
        let length = self.finder.needle().len().saturating_sub(1);
        self.seams[stream] = bytes[bytes.len().saturating_sub(length)..].into();
    }

    pub fn feed(&mut self, stream: usize, bytes: &[u8]) {
        let joined = [&self.seams[stream], bytes].concat();
        if self.finder.find(&joined).is_some() {
            self.found.cancel();
        }
        self.resume_after(stream, &joined);
    }
}
