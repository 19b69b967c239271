//! Gathers one message in bounded memory, however many servers send huge ones at once.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::sync::Mutex;

use serde_json::Value;

use crate::bell::lock;
use crate::text::excerpt;

pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Beyond this a message waits on disk until it is complete.
const IN_MEMORY: usize = 256 << 10;
/// Each parsed value takes far more memory than its text.
const MAX_VALUES: usize = 50_000;

pub enum Line {
    Read { shown: String, message: Option<Value> },
    Oversized,
}

#[derive(Default)]
pub struct Gatherer {
    start: Vec<u8>,
    rest: Option<File>,
    length: usize,
    discarding: bool,
}

impl Gatherer {
    /// Reports an oversized message at once, since it may never end.
    pub fn push(&mut self, bytes: &[u8]) -> Option<Line> {
        self.length = self.length.saturating_add(bytes.len());
        if self.discarding {
            return None;
        }
        if self.length <= IN_MEMORY {
            self.start.extend_from_slice(bytes);
            return None;
        }
        if self.length <= MAX_MESSAGE_BYTES && self.spill(bytes).is_ok() {
            return None;
        }
        let start = std::mem::take(self).start;
        self.discarding = true;
        Some(if start.trim_ascii_start().starts_with(b"{") {
            Line::Oversized
        } else {
            parse(&start)
        })
    }

    fn spill(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        match &mut self.rest {
            Some(file) => file.write_all(bytes),
            None => self.rest.insert(tempfile::tempfile()?).write_all(bytes),
        }
    }

    pub fn finish(&mut self) -> Option<Line> {
        static PARSING_A_LARGE_ONE: Mutex<()> = Mutex::new(());
        let Self { start: mut bytes, rest, length, discarding } = std::mem::take(self);
        let _alone = rest.is_some().then(|| lock(&PARSING_A_LARGE_ONE));
        if let Some(mut file) = rest {
            bytes.reserve_exact(length - bytes.len());
            let _ = file.rewind().and_then(|()| file.read_to_end(&mut bytes));
        }
        (!discarding && !bytes.trim_ascii().is_empty()).then(|| parse(&bytes))
    }
}

fn parse(bytes: &[u8]) -> Line {
    if bytes.len() > MAX_VALUES && count_values(bytes) > MAX_VALUES {
        return Line::Oversized;
    }
    // Hosts decode leniently, and accept half a surrogate pair, which a cut in UTF-16 leaves.
    let text = String::from_utf8_lossy(bytes);
    let message =
        serde_json::from_str(&text).or_else(|_| serde_json::from_str(&mend_surrogates(&text)));
    Line::Read { shown: excerpt(text.trim(), 400), message: message.ok() }
}

fn mend_surrogates(json: &str) -> std::borrow::Cow<'_, str> {
    let escapes = crate::text::regex!(
        r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})"
    );
    escapes.replace_all(json, |found: &regex::Captures| match found.get(1) {
        Some(_) => "\u{fffd}".to_owned(),
        None => found[0].to_owned(),
    })
}

fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_string, mut escaped) = (0, false, false);
    for &byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b',' | b'{' | b'[' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_becomes_a_replacement_character() {
        let Line::Read { message, .. } = parse(br#""\ud83d\ude00 \\ud83d \ud83d""#) else {
            panic!()
        };
        assert_eq!(message.unwrap(), "😀 \\ud83d \u{fffd}");
    }

    #[test]
    fn a_flood_of_small_values_is_not_parsed() {
        assert!(matches!(parse(format!("[{}0]", "0,".repeat(60_000)).as_bytes()), Line::Oversized));
    }
}
