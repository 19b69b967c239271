//! Reads request lines, and holds none that is over a limit.

use shellproof_common::json::{MAX_REQUEST_BYTES, Outline, check_values};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::os::Reader;

pub enum Line {
    Within(Vec<u8>),
    /// What is left of it, and the limit in words.
    Beyond(Outline, String),
}

pub struct Input {
    reader: BufReader<Reader>,
    /// A field, since rmcp may drop `next_line` in the middle of a line.
    line: Vec<u8>,
    oversized: Option<Outline>,
}

impl Input {
    pub fn new(reader: Reader) -> Self {
        Self { reader: BufReader::new(reader), line: Vec::new(), oversized: None }
    }

    /// `None` at EOF.
    pub async fn next_line(&mut self) -> Option<Line> {
        loop {
            let room = (MAX_REQUEST_BYTES + 1).saturating_sub(self.line.len());
            let mut reader = (&mut self.reader).take(room as u64);
            let read = reader.read_until(b'\n', &mut self.line).await.ok()?;
            let ended = self.line.ends_with(b"\n") || (read == 0 && room > 0);
            let line = std::mem::take(&mut self.line);
            if self.oversized.is_none() && (ended || line.len() <= MAX_REQUEST_BYTES) {
                return (!line.is_empty()).then(|| count_values(line));
            }
            self.oversized.get_or_insert_default().push(&line);
            if let Some(outline) = self.oversized.take_if(|_| ended) {
                let limit = format!("over the limit of {} MiB", MAX_REQUEST_BYTES >> 20);
                return Some(Line::Beyond(outline, limit));
            }
        }
    }
}

fn count_values(line: Vec<u8>) -> Line {
    let Err(limit) = check_values(&line) else { return Line::Within(line) };
    let mut outline = Outline::default();
    outline.push(&line);
    Line::Beyond(outline, limit)
}
