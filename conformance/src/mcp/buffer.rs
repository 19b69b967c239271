//! Gathers one message in bounded memory, however many servers send huge ones at once.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use serde_json::Value;

use crate::base::excerpt::excerpt_of;
use crate::base::secrets::redact;
use crate::base::sync::lock;
use crate::base::trouble;

pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Beyond this a message waits on disk until it is complete.
const IN_MEMORY: usize = 256 << 10;
/// Each parsed value takes far more memory than its text.
const MAX_VALUES: usize = 50_000;
/// How much of a message the evidence shows.
pub const SHOWN_BYTES: usize = 300;

pub enum Received {
    Read {
        shown: String,
        message: Option<Value>,
        in_memory: usize,
        /// What had to be replaced before the message could be read.
        bad_unicode: Option<String>,
    },
    Oversized,
    /// We could not keep it, for this reason.
    Dropped(String),
}

/// Each message that has begun to arrive, and has yet to be dealt with, holds a clone.
pub type Intake = Arc<()>;

pub struct MessageBuffer {
    /// Where a long message waits.
    folder: PathBuf,
    intake: Weak<()>,
    under_way: Option<Intake>,
    start: Vec<u8>,
    rest: Option<File>,
    length: usize,
    discarding: bool,
}

impl MessageBuffer {
    pub fn new(folder: PathBuf, intake: Weak<()>) -> Self {
        let (start, rest, under_way) = (Vec::new(), None, None);
        Self { folder, intake, under_way, start, rest, length: 0, discarding: false }
    }

    fn emptied(&self) -> Self {
        Self::new(self.folder.clone(), self.intake.clone())
    }

    /// Reports an oversized message at once, since it may never end.
    pub fn push(&mut self, bytes: &[u8]) -> Option<Received> {
        self.length = self.length.saturating_add(bytes.len());
        if self.discarding {
            return None;
        }
        self.under_way = self.intake.upgrade();
        if self.length <= IN_MEMORY {
            self.start.extend_from_slice(bytes);
            return None;
        }
        let line = if self.length <= MAX_MESSAGE_BYTES {
            let error = self.spill(bytes).err()?;
            self.dropped(&error)
        } else if [&b"{"[..], b"[{"].iter().any(|it| self.start.trim_ascii_start().starts_with(it))
        {
            Received::Oversized
        } else {
            let start = redact(&String::from_utf8_lossy(&self.start));
            let start = &start[..start.floor_char_boundary(SHOWN_BYTES)];
            let shown = format!("{start} [... over {MAX_MESSAGE_BYTES} bytes in all ...] ");
            Received::Read { shown, message: None, in_memory: 0, bad_unicode: None }
        };
        *self = Self { discarding: true, ..self.emptied() };
        Some(line)
    }

    fn spill(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        match &mut self.rest {
            Some(file) => file.write_all(bytes),
            None => self.rest.insert(tempfile::tempfile_in(&self.folder)?).write_all(bytes),
        }
    }

    fn dropped(&self, error: &std::io::Error) -> Received {
        let folder = self.folder.display();
        let cause = format!("shellproof cannot keep a long message in {folder}: {error}");
        trouble::note(&cause);
        Received::Dropped(cause)
    }

    pub fn finish(&mut self) -> Option<Received> {
        static PARSING_A_LARGE_ONE: Mutex<()> = Mutex::new(());
        let Self { start: mut bytes, rest, length, discarding, under_way: _until_parsed, .. } =
            std::mem::replace(self, self.emptied());
        let _alone = rest.is_some().then(|| lock(&PARSING_A_LARGE_ONE));
        if let Some(mut file) = rest {
            bytes.reserve_exact(length - bytes.len());
            if let Err(error) = file.rewind().and_then(|()| file.read_to_end(&mut bytes)) {
                return Some(self.dropped(&error));
            }
        }
        let bytes = bytes.trim_ascii();
        (!discarding && !bytes.is_empty()).then(|| parse(bytes))
    }
}

fn parse(bytes: &[u8]) -> Received {
    let bulk = Bulk::of(bytes);
    if bulk.has_too_many_values() {
        return Received::Oversized;
    }
    // Bad Unicode is one row's matter. It is noted, and replaced so that the others can be judged.
    let text = String::from_utf8_lossy(bytes);
    let mut bad_unicode = str::from_utf8(bytes).err().map(|error| {
        let at = error.valid_up_to();
        format!("the byte {:#04x}, which is not UTF-8, {}", bytes[at], after(&text[..at]))
    });
    let message = serde_json::from_str(&text).or_else(|_| {
        let mended = escapes().replace_all(&text, |found: &regex::Captures| {
            let Some(half) = found.get(1) else { return found[0].to_owned() };
            let place = || after(&text[..half.start()]);
            bad_unicode
                .get_or_insert_with(|| format!("the unpaired {} {}", half.as_str(), place()));
            "\u{fffd}".to_owned()
        });
        serde_json::from_str(&mended)
    });
    Received::Read {
        shown: excerpt_of(&text, bytes.len(), SHOWN_BYTES),
        bad_unicode: bad_unicode.filter(|_| message.is_ok()),
        message: message.ok(),
        in_memory: bulk.in_memory,
    }
}

/// An escaped backslash, a surrogate pair, or (captured) half of one.
fn escapes() -> &'static regex::Regex {
    crate::base::regex!(
        r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})"
    )
}

fn after(text: &str) -> String {
    let text = redact(&text[text.ceil_char_boundary(text.len().saturating_sub(8 << 10))..]);
    format!("after {:?}", &text[text.ceil_char_boundary(text.len().saturating_sub(40))..])
}

/// What a JSON text would amount to once parsed.
pub struct Bulk {
    values: usize,
    pub in_memory: usize,
}

impl Bulk {
    pub fn of(json: &[u8]) -> Self {
        const VALUE_BYTES: usize = 64;
        const OBJECT_BYTES: usize = 640;
        let mut values = 0;
        let mut objects = 0;
        let mut in_string = false;
        let mut escaped = false;
        for &byte in json {
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = true,
                b'"' => in_string = !in_string,
                b',' | b'[' if !in_string => values += 1,
                b'{' if !in_string => objects += 1,
                _ => {}
            }
        }
        let in_memory = json.len() + values * VALUE_BYTES + objects * OBJECT_BYTES;
        Self { values: values + objects, in_memory }
    }

    pub fn has_too_many_values(&self) -> bool {
        self.values > MAX_VALUES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_is_noted_and_replaced() {
        let Received::Read { message, bad_unicode, .. } =
            parse(br#""\ud83d\ude00 \\ud83d \ud83d""#)
        else {
            panic!()
        };
        assert_eq!(message.unwrap(), "😀 \\ud83d \u{fffd}");
        assert!(bad_unicode.unwrap().starts_with(r"the unpaired \ud83d after"));
    }

    #[test]
    fn a_flood_of_small_values_is_not_parsed() {
        assert!(matches!(
            parse(format!("[{}0]", "0,".repeat(60_000)).as_bytes()),
            Received::Oversized
        ));
    }
}
