//! The start and the end of a stream of any length, and its true size.

use std::borrow::Cow;

use super::excerpt::excerpt_of;

/// More than any excerpt shows.
const START_KEPT: usize = 16 << 10;
const END_KEPT: usize = 128 << 10;

#[derive(Default)]
pub struct Ends {
    kept: Vec<u8>,
    size: usize,
}

impl Ends {
    pub fn push(&mut self, bytes: &[u8]) {
        self.size = self.size.saturating_add(bytes.len());
        self.kept.extend_from_slice(bytes);
        if self.kept.len() > START_KEPT + 2 * END_KEPT {
            self.kept.drain(START_KEPT..self.kept.len() - END_KEPT);
        }
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.kept)
    }

    pub fn excerpt(&self, limit: usize) -> String {
        excerpt_of(self.text().trim(), self.size, limit)
    }
}
