//! Looks for a text in two streams, however they are divided into pieces.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use memchr::memmem::Finder;
use tokio_util::sync::CancellationToken;

pub const MAX_UNTIL_BYTES: usize = 1024;
const SCAN_SIZE: usize = 64 << 10;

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

/// What a look at the parts that were cut came to.
#[derive(Clone, Copy)]
pub struct Scan {
    pub is_found: bool,
    /// Bytes of those parts that were not kept.
    pub unsearched: u64,
}

/// Looks for `text` where it would overlap one of `gaps`, in a stream's first `length` bytes.
pub fn scan(
    mut kept: impl Read + Seek,
    length: u64,
    text: &str,
    gaps: &[Range<u64>],
) -> io::Result<Scan> {
    let margin = text.len().saturating_sub(1) as u64;
    let mut search = Search::new(text, CancellationToken::new());
    let mut buffer = vec![0; SCAN_SIZE];
    for gap in gaps {
        let start = kept.seek(SeekFrom::Start(gap.start.saturating_sub(margin)))?;
        let mut part = kept.by_ref().take(length.min(gap.end + margin).saturating_sub(start));
        search.resume_after(0, b"");
        while let read @ 1.. = part.read(&mut buffer)?
            && search.goes_on()
        {
            search.feed(0, &buffer[..read]);
        }
    }
    let unsearched = gaps.iter().map(|gap| gap.end.saturating_sub(gap.start.max(length))).sum();
    Ok(Scan { is_found: !search.goes_on(), unsearched })
}
