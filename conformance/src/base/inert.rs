//! Keeps a server's text from steering a terminal or commanding a CI system.

use super::regex;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(inert("\x1b[2J\r\u{202e}é\n"), "\\u{1b}[2J\\r\\u{202e}é\n");
    }
}
