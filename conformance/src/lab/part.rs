//! Deals a check's cases out in turn, so that its parts can run side by side.

use super::Lab;

#[derive(Clone, Copy)]
pub struct Part {
    pub index: usize,
    count: usize,
    cases_dealt: usize,
}

/// The whole check.
impl Default for Part {
    fn default() -> Self {
        Self { index: 0, count: 1, cases_dealt: 0 }
    }
}

impl Part {
    pub fn all(count: usize) -> impl Iterator<Item = Self> {
        (0..count).map(move |index| Self { index, count, cases_dealt: 0 })
    }
}

impl Lab<'_> {
    pub fn switch_part(&mut self, part: Part) {
        self.part = part;
    }

    /// Whether the next case is this part's. Every part must ask about the same cases.
    pub fn takes_next_case(&mut self) -> bool {
        self.part.cases_dealt += 1;
        (self.part.cases_dealt - 1) % self.part.count == self.part.index
    }
}
