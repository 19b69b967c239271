//! JSON as bytes: judges a request before parsing makes it many times as large, and keeps a
//! message on one line.

pub const MAX_REQUEST_BYTES: usize = 16 << 20;
const MAX_VALUES: usize = 50_000;
/// Parsed, the smallest object takes some 700 bytes.
const MAX_CONTAINERS: usize = 5_000;

/// The only protocol revision in which a message may be an array of messages.
pub const BATCH_REVISION: &str = "2025-03-26";
const MAX_BATCH_MESSAGES: usize = 512;

pub const LONGEST_ESCAPE: usize = r"\u0000".len();
/// JSON allows these as they are, but some hosts end a line at them.
const LINE_BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];

pub fn escape_line_breaks(mut json: String) -> String {
    if json.is_ascii() {
        return json;
    }
    for character in LINE_BREAKS {
        if json.contains(character) {
            json = json.replace(character, &format!("\\u{:04x}", u32::from(character)));
        }
    }
    json
}

/// The most that `text` takes as a JSON string.
pub fn escaped_length(text: &str) -> usize {
    let added = |byte: &u8| {
        let is_short = b"\"\\\n\r\t".iter().fold(false, |is, short| is | (short == byte));
        u8::from(is_short) + 5 * u8::from(*byte < b' ' && !is_short)
    };
    // Sums that fit in a byte, and no branches, let the compiler use vector instructions.
    let by_bytes = text.as_bytes().chunks(32).map(|chunk| chunk.iter().map(added).sum::<u8>());
    let by_breaks =
        LINE_BREAKS.map(|it| text.matches(it).count() * (LONGEST_ESCAPE - it.len_utf8()));
    text.len() + by_bytes.map(usize::from).chain(by_breaks).sum::<usize>()
}

pub fn check_values(json: &[u8]) -> Result<(), String> {
    if json.len() <= MAX_CONTAINERS {
        return Ok(());
    }
    let mut strings = Strings::default();
    let mut commas = 0;
    let mut containers = 0;
    for byte in json.iter().filter(|byte| strings.is_outside(**byte)) {
        match byte {
            b',' => commas += 1,
            b'{' | b'[' => containers += 1,
            _ => continue,
        }
        // Every value but the outermost follows a comma, or is the first in its container.
        if 1 + commas + containers > MAX_VALUES || containers > MAX_CONTAINERS {
            return Err(format!(
                "over the limit of {MAX_VALUES} values, {MAX_CONTAINERS} of them objects or arrays"
            ));
        }
    }
    Ok(())
}

pub fn check_batch<T>(messages: &[T]) -> Result<(), String> {
    match messages.len() {
        1..=MAX_BATCH_MESSAGES => Ok(()),
        count => Err(format!("a batch holds 1 to {MAX_BATCH_MESSAGES} messages, not {count}")),
    }
}

/// A message, or each of a batch, with its nested values emptied: enough to find the id of a
/// request that is too large to parse.
#[derive(Default)]
pub struct Outline {
    pub json: Vec<u8>,
    depth: usize,
    is_batch: bool,
    strings: Strings,
}

impl Outline {
    pub const LIMIT: usize = 4096;

    pub fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let depth_before = self.depth;
            if self.strings.is_outside(byte) {
                self.is_batch |= self.depth == 0 && byte == b'[';
                match byte {
                    b'{' | b'[' => self.depth += 1,
                    b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                    _ => {}
                }
            }
            let kept_depth = 1 + usize::from(self.is_batch);
            if self.depth.min(depth_before) <= kept_depth && self.json.len() < Self::LIMIT {
                self.json.push(byte);
            }
        }
    }
}

/// Follows where JSON's strings begin and end.
#[derive(Default)]
struct Strings {
    inside: bool,
    escaped: bool,
}

impl Strings {
    fn is_outside(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' => self.escaped = self.inside,
            b'"' => self.inside = !self.inside,
            _ => {}
        }
        !self.inside
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_escaped_length_is_that_of_the_wire() {
        let text = "a\"\\\n\r\t\0\x1f é\u{85}\u{2028}\u{2029}€".repeat(9) + &"\0".repeat(64);
        let wire = escape_line_breaks(serde_json::to_string(&text).unwrap());
        assert_eq!(escaped_length(&text) + 2, wire.len());
    }

    #[test]
    fn the_limits_are_exact_and_strings_hide_their_punctuation() {
        let array = |item: &str, count| format!("[{}]", vec![item; count].join(","));
        let fits = |json: String| check_values(json.as_bytes()).is_ok();
        assert!(fits(array(r#""\",{[\\""#, MAX_VALUES - 1)));
        assert!(!fits(array("0", MAX_VALUES)));
        assert!(fits(array("[0]", MAX_CONTAINERS - 1)));
        assert!(!fits(array("[0]", MAX_CONTAINERS)));
    }
}
