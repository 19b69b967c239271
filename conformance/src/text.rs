//! Makes a server's text fit to show: short, free of secrets, and inert.

use std::sync::RwLock;

pub const REDACTED: &str = "[redacted]";
/// Shorter values are no secrets, and hiding every "1" would ruin the report.
const SHORTEST_SECRET: usize = 4;
/// Room for a sentence that quotes several excerpts.
const LONGEST_SHORTENED: usize = 4096;

static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

pub fn keep_secret(secret: &str) {
    if let (true, Ok(mut secrets)) = (secret.len() >= SHORTEST_SECRET, SECRETS.write()) {
        let in_json = serde_json::Value::from(secret).to_string();
        secrets.extend([secret.to_owned(), in_json[1..in_json.len() - 1].to_owned()]);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

pub fn redact(text: &str) -> String {
    let secrets = SECRETS.read().unwrap_or_else(std::sync::PoisonError::into_inner);
    secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
}

/// The start and end of `text`, about `limit` bytes in all.
pub fn excerpt(text: &str, limit: usize) -> String {
    excerpt_of(text, text.len(), limit)
}

/// As `excerpt`, for what was `size` bytes long before it was decoded or lost its middle.
pub fn excerpt_of(text: &str, size: usize, limit: usize) -> String {
    // A second cut would tear the marker, and give the size of the first one's result.
    let is_shortened = text.len() <= LONGEST_SHORTENED && text.contains(" bytes in all ...] ");
    // Secrets go before the cut, which could otherwise leave a part of one.
    let reach = limit + 8192;
    if is_shortened || (text.len() <= 2 * reach && redact(text).len() <= limit) {
        return redact(text);
    }
    let head = redact(&text[..text.floor_char_boundary(reach)]);
    let tail = redact(&text[text.ceil_char_boundary(text.len().saturating_sub(reach))..]);
    let head = &head[..head.floor_char_boundary(limit * 2 / 3)];
    let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(limit / 3))..];
    format!("{head} [... {size} bytes in all ...] {tail}")
}

pub fn quote(text: &str) -> String {
    format!("{:?}", excerpt(text, 160))
}

/// Whether it could steer a terminal, reorder text or break XML.
fn steers(character: char) -> bool {
    let is_format = matches!(character,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        | '\u{fffe}' | '\u{ffff}');
    is_format || (character.is_control() && character != '\n')
}

/// `##[`, `##vso[` and `##teamcity[`, which CI systems obey wherever in a line they stand.
fn ci_command() -> &'static regex::Regex {
    regex!(r"##([A-Za-z]*)\[")
}

/// Spells out whatever steers, or gives a command. Newlines stay.
pub fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if steers(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    ci_command().replace_all(&safe, r"##$1\[").into_owned()
}

/// The same for JSON, by escapes that leave its values as they are.
pub fn inert_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        if steers(character) {
            safe += &format!("\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    ci_command().replace_all(&safe, r"#\u0023$1[").into_owned()
}

/// For a whole page, where a command may have been put together from harmless parts, or a server's
/// `::` may have come to start a line.
pub fn without_ci_commands(page: &str) -> String {
    let page = ci_command().replace_all(page, r"##$1\[");
    regex!(r"(?m)^([^\S\n]*)::").replace_all(&page, "$1: :").into_owned()
}

pub fn one_line(text: &str) -> String {
    inert(text).replace('\n', "\\n")
}

/// Quotes a word for `sh` where it needs it.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+=/.,:@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| shell_word(word.as_ref())).collect::<Vec<_>>().join(" ")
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

/// A regular expression, compiled once.
macro_rules! regex {
    ($pattern:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid pattern"));
        &*COMPILED
    }};
}
pub(crate) use regex;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cut_leaves_a_part_of_a_secret() {
        keep_secret("s3cr3t-t0k3n");
        for padding in 0..100 {
            let text = format!("{}s3cr3t-t0k3n{}", "a".repeat(padding), "b".repeat(100 - padding));
            let shown = excerpt(&text, 60);
            assert!(!shown.contains("s3c") && !shown.contains("k3n"), "{shown}");
        }
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(inert("\x1b[2J\r\u{202e}é\n"), "\\u{1b}[2J\\r\\u{202e}é\n");
    }
}
