//! Words for a command line, and words that a user mistyped.

use std::path::Path;

pub use super::os::shell_word;

pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| shell_word(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Scratch paths are checked to be UTF-8 when the run starts.
pub fn text_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// "; did you mean X?" when one of `known` is close to `word`.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let word = &word[..word.floor_char_boundary(100)];
    let scores =
        known.into_iter().map(|name| (strsim::normalized_damerau_levenshtein(word, name), name));
    match scores.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.6 => format!("; did you mean {name}?"),
        _ => String::new(),
    }
}

/// Whether `name` is one of `patterns`, which have spaces between them and may each hold a `*`.
pub fn names_any(patterns: &str, name: &str) -> bool {
    patterns.split_whitespace().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == name,
    })
}
