//! Keeps the head and the tail of a stream in bounded memory, and renders them within a cap.

use std::collections::VecDeque;
use std::ops::Range;

/// Below this cap a marker would crowd out the output, so the head stands alone.
const SMALLEST_CAP_WITH_MARKER: usize = 256;
/// Kept beyond the cap, so that a character that straddles it is not taken for a broken one.
const CHARACTER_SLACK: usize = 4;

#[derive(Default)]
pub struct Capture {
    head: Vec<u8>,
    /// The latest bytes after `head`.
    tail: VecDeque<u8>,
    cap: usize,
    total: u64,
}

#[derive(Default)]
pub struct Rendered {
    pub text: String,
    /// The bytes that `text` leaves out.
    pub omitted: Range<u64>,
    /// How many bytes stand in it as U+FFFD.
    pub replaced: usize,
}

impl Rendered {
    pub fn is_cut(&self) -> bool {
        !self.omitted.is_empty()
    }
}

impl Capture {
    pub fn new(cap: usize) -> Self {
        Self { cap, ..Self::default() }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let head_room = self.cap + CHARACTER_SLACK - self.head.len();
        let (head, rest) = bytes.split_at(head_room.min(bytes.len()));
        self.head.extend_from_slice(head);
        let tail_size = self.cap / 2 + CHARACTER_SLACK;
        let rest = &rest[rest.len().saturating_sub(tail_size)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(tail_size));
        self.tail.extend(rest);
    }

    /// Takes all there is. While more may come, half a character stays behind for the next time.
    pub fn take(&mut self, has_ended: bool) -> Self {
        let mut taken = std::mem::replace(self, Self::new(self.cap));
        let last = if has_ended { Vec::new() } else { taken.last_bytes(CHARACTER_SLACK) };
        let stray = last.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        if str::from_utf8(stray).is_err_and(|error| error.error_len().is_none()) {
            for _ in stray {
                taken.tail.pop_back().or_else(|| taken.head.pop());
                taken.total -= 1;
            }
            self.push(stray);
        }
        taken
    }

    /// The head, how many bytes were dropped after it, and the tail.
    pub fn parts(&self) -> (&[u8], u64, Vec<u8>) {
        let omitted = self.total - (self.head.len() + self.tail.len()) as u64;
        (&self.head, omitted, self.tail.clone().into())
    }

    /// At most `budget` bytes of UTF-8, marker included. The budget must not exceed the cap.
    pub fn render(&self, budget: usize) -> Rendered {
        if self.total <= budget as u64 {
            // Validating is many times as fast as repairing, even with nothing to repair.
            if let Ok(text) = str::from_utf8(&self.head) {
                return Rendered { text: text.into(), ..Rendered::default() };
            }
            let repaired = self.join(&self.head, "", b"");
            if repaired.text.len() <= budget {
                return repaired;
            }
        }
        if budget < SMALLEST_CAP_WITH_MARKER {
            return self.join(&self.head[..fitting(characters(&self.head), budget)], "", b"");
        }
        let room = budget - marker(self.total).len();
        let head = &self.head[..fitting(characters(&self.head), room - room / 2)];
        let tail = self.last_characters(head.len(), room / 2);
        self.join(head, &marker(self.total - (head.len() + tail.len()) as u64), &tail)
    }

    fn join(&self, head: &[u8], marker: &str, tail: &[u8]) -> Rendered {
        let chunks = head.utf8_chunks().chain(tail.utf8_chunks());
        Rendered {
            text: [String::from_utf8_lossy(head), marker.into(), String::from_utf8_lossy(tail)]
                .concat(),
            omitted: head.len() as u64..self.total - tail.len() as u64,
            replaced: chunks.map(|chunk| chunk.invalid().len()).sum(),
        }
    }

    /// Up to `count` of the last bytes, with no gap among them.
    pub fn last_bytes(&self, count: usize) -> Vec<u8> {
        let has_gap = self.total > (self.head.len() + self.tail.len()) as u64;
        let head = if has_gap { &[][..] } else { &self.head };
        let mut bytes: Vec<u8> = head.iter().chain(&self.tail).rev().take(count).copied().collect();
        bytes.reverse();
        bytes
    }

    /// The stream's last whole characters that fit in `room` and start at or after `from`.
    fn last_characters(&self, from: usize, room: usize) -> Vec<u8> {
        let after_head = self.total - from as u64;
        let mut bytes = self.last_bytes(after_head.min((room + CHARACTER_SLACK) as u64) as usize);
        let sizes: Vec<Size> = characters(&bytes).collect();
        bytes.split_off(bytes.len() - fitting(sizes.into_iter().rev(), room))
    }
}

fn marker(omitted: u64) -> String {
    format!("\n[... {omitted} bytes omitted ...]\n")
}

/// A character's bytes as written and as returned: an invalid sequence becomes U+FFFD.
struct Size {
    written: u8,
    returned: u8,
}

fn characters(bytes: &[u8]) -> impl Iterator<Item = Size> {
    let size =
        |written: usize, returned: usize| Size { written: written as u8, returned: returned as u8 };
    bytes.utf8_chunks().flat_map(move |chunk| {
        let valid = chunk.valid().chars().map(move |c| size(c.len_utf8(), c.len_utf8()));
        let invalid = size(chunk.invalid().len(), char::REPLACEMENT_CHARACTER.len_utf8());
        valid.chain((invalid.written > 0).then_some(invalid))
    })
}

/// How many written bytes the leading characters span that fit in `room` once returned.
fn fitting(characters: impl Iterator<Item = Size>, mut room: usize) -> usize {
    let take = |size: Size| {
        room = room.checked_sub(size.returned.into())?;
        Some(usize::from(size.written))
    };
    characters.map_while(take).sum()
}

#[cfg(test)]
mod tests;
