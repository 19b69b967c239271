//! Long output in which every part says where it came from, so that any cut can be traced.

use crate::wire::wire;

const WORD: usize = 32;
const START: &str = "zq0000000";
const END: &str = "zqEND";

/// `bytes` of numbered words, two to a line.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(standalone), derive(serde::Deserialize), serde(deny_unknown_fields))]
pub struct Pattern {
    pub bytes: usize,
    /// Mostly characters of two, three and four bytes.
    #[cfg_attr(not(standalone), serde(default))]
    pub wide: bool,
    /// Few different letters, since some servers blank out any long word that looks random.
    #[cfg_attr(not(standalone), serde(default))]
    pub dull: bool,
    #[cfg_attr(not(standalone), serde(default))]
    pub one_line: bool,
}
wire! { Pattern has bytes, wide, dull, one_line }

/// What a server returned of a pattern.
pub struct Kept {
    pub head: usize,
    pub tail: usize,
    /// Head and tail together, less the white space at the cut, which may be a marker's.
    pub at_least: usize,
    /// The same in characters.
    pub characters: usize,
    pub whole: bool,
    /// Whether it also holds a piece that belongs to neither the head nor the tail.
    pub stray: bool,
}

impl Pattern {
    pub fn ascii(bytes: usize) -> Self {
        Self { bytes, wide: false, dull: true, one_line: false }
    }

    pub fn wide(bytes: usize) -> Self {
        Self { bytes, wide: true, dull: false, one_line: false }
    }

    /// It never ends in white space, which prose may trim.
    pub fn text(self) -> String {
        let filler = match self {
            Self { wide: true, .. } => "é€😀é€😀😀",
            Self { dull: true, .. } => "aaaaaaaaaaabbbbbbbbbbb",
            _ => "abcdefghijklmnopqrstuv",
        };
        let mut text = String::with_capacity(self.bytes + WORD);
        let mut number = *b"0000000";
        for index in 0..self.bytes.div_ceil(WORD) {
            // `write!` would take most of the time of a run's floods.
            for part in ["zq", str::from_utf8(&number).unwrap_or_default(), filler] {
                text.push_str(part);
            }
            text.push(if index % 2 == 0 || self.one_line { ' ' } else { '\n' });
            for digit in number.iter_mut().rev() {
                *digit = if *digit == b'9' { b'0' } else { *digit + 1 };
                if *digit != b'0' {
                    break;
                }
            }
        }
        let end = &END[..END.len().min(self.bytes)];
        text.truncate(text.floor_char_boundary(self.bytes - end.len()));
        text.extend(std::iter::repeat_n('-', self.bytes - end.len() - text.len()));
        text + end
    }

    pub fn kept_in(self, returned: &str) -> Kept {
        let written = self.text();
        if returned.contains(&written) {
            let head = written.len();
            let characters = written.chars().count();
            return Kept { head, tail: 0, at_least: head, characters, whole: true, stray: false };
        }
        let head = returned.find(START).map_or(0, |at| {
            let same = returned[at..].bytes().zip(written.bytes()).take_while(|(a, b)| a == b);
            written.floor_char_boundary(same.count())
        });
        let tail = returned.rfind(END).map_or(0, |at| {
            let pairs = returned[..at + END.len()].bytes().rev().zip(written.bytes().rev());
            let same = pairs.take_while(|(a, b)| a == b).count();
            written.len() - written.ceil_char_boundary(written.len() - same)
        });
        // Prose may show the same head or tail twice.
        let mut rest = returned.to_owned();
        let first = &written[..head];
        let last = &written[written.len() - tail..];
        for piece in [first, last] {
            if !piece.is_empty() {
                rest = rest.replace(piece, "");
            }
        }
        let stray = has_numbered_word(&rest) || head + tail > written.len();
        let ends = [first.trim_end(), last.trim_start()].concat();
        Kept {
            head,
            tail,
            at_least: ends.len(),
            characters: ends.chars().count(),
            whole: false,
            stray,
        }
    }
}

fn has_numbered_word(text: &str) -> bool {
    let starts_with_number = |rest: &str| {
        rest.as_bytes().get(..7).is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
    };
    text.split("zq").skip(1).any(starts_with_number)
}

impl std::fmt::Display for Kept {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self { whole: true, head, .. } => write!(f, "all {head} bytes"),
            Self { head: 0, tail: 0, stray: false, .. } => f.write_str("none of the output"),
            Self { head, tail, stray, .. } => {
                let stray = if *stray { ", and pieces from elsewhere" } else { "" };
                write!(f, "a head of {head} bytes and a tail of {tail}{stray}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_has_exactly_its_length() {
        for bytes in 0..200 {
            assert_eq!(Pattern::wide(bytes).text().len(), bytes);
            assert_eq!(Pattern::ascii(bytes).text().len(), bytes);
        }
    }

    #[test]
    fn a_markers_line_ends_are_not_counted_as_output() {
        let pattern = Pattern::ascii(1024);
        let text = Pattern::ascii(1024).text();
        let kept = pattern.kept_in(&format!("{}\n[cut]\n{}", &text[..127], &text[896..]));
        assert_eq!(kept.at_least, 127 + 128);
    }

    #[test]
    fn a_cut_is_traced_to_its_head_and_tail() {
        let pattern = Pattern::ascii(1000);
        let text = Pattern::ascii(1000).text();
        let kept = pattern.kept_in(&format!("out: {}[cut]{}!", &text[..100], &text[800..]));
        assert_eq!((kept.head, kept.tail, kept.stray), (100, 200, false));
        assert!(pattern.kept_in(&text[300..600]).stray);
        assert!(pattern.kept_in(&format!("{}{}", &text[..100], &text[164..300])).stray);
    }
}
