//! Takes out of the text half what only a terminal has use for, and nothing that may be content.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;

/// A control sequence; a string, such as a title, that ends within its line; any other escape.
/// A string that never ends thus loses only its first two characters.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\r\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])";
    Regex::new(forms).expect("it is valid")
});

/// It never grows, so the lengths tell how much went.
pub fn tidy(output: &str) -> Cow<'_, str> {
    if memchr::memchr2(b'\x1b', b'\r', output.as_bytes()).is_none() {
        return output.into();
    }
    let plain = ESCAPE.replace_all(output, "");
    plain.split('\n').map(without_redraws).collect::<Vec<_>>().join("\n").into()
}

/// A progress meter writes the same words with other numbers. Anything else that a bare `\r` ends
/// is a line.
fn without_redraws(line: &str) -> String {
    let letters = |version: &str| version.replace(|c: char| !c.is_alphabetic(), "");
    let mut versions: Vec<&str> = line.rsplit('\r').filter(|it| !it.is_empty()).collect();
    versions.dedup_by_key(|version| letters(version));
    versions.reverse();
    versions.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_redraws_go_and_words_stay() {
        for (output, expected) in [
            ("\x1b[31mred\x1b[0m\r\n", "red\n"),
            ("got 10% [#  ]\rgot 50% [## ]\rgot 100% [###]\n", "got 100% [###]\n"),
            ("got 1%\rgot 2%\rerror: full\rgot 3%\r", "got 2%\nerror: full\ngot 3%"),
            ("name,city\rAda,London\r", "name,city\nAda,London"),
            ("a\x1b]0;title\x07b\x1bPq\x1b\\c\x1b(B", "abc"),
            ("a \x1b] error: full\nb\x07", "a  error: full\nb\x07"),
            ("a\0b\x08\x1b", "a\0b\x08\x1b"),
        ] {
            assert_eq!(tidy(output), expected, "{output:?}");
        }
    }
}
