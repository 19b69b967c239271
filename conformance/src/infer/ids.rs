//! Finds what may be the name of a job or a session in a reply. Only a trial tells which is.

use super::locate::leaves_of;
use crate::adapter::{Parts, Source, plain};
use crate::base::regex;

const TOKEN: &str = r"[%$@]?\w(?:[\w.-]*\w)?";
const MOST: usize = 4;

/// The likeliest first. `wanted` is the key of the argument that is to take it.
pub fn places(parts: &Parts, wanted: &str) -> Vec<Source> {
    let is_named =
        regex!("(id|handle|token)$|^(job|process|task|session|shell|terminal|name|result)$");
    let mut leaves = leaves_of(parts);
    leaves.retain(|leaf| {
        let is_a_word = leaf.value.as_str().is_some_and(|it| regex!(r"^\S{1,128}$").is_match(it));
        (leaf.key == wanted || is_named.is_match(&leaf.key)) && (is_a_word || leaf.value.is_u64())
    });
    leaves.sort_by_key(|leaf| (leaf.key != wanted, leaf.key.ends_with("pid")));
    let mut found: Vec<Source> = Vec::new();
    for source in leaves.into_iter().map(|leaf| leaf.source).chain(in_prose(parts, wanted)) {
        let value = source.read(parts).as_ref().map(plain);
        if !found.iter().any(|known| known.read(parts).as_ref().map(plain) == value) {
            found.push(source);
        }
    }
    found.truncate(MOST);
    found
}

/// For each word that may be an id, a pattern made of the word before it.
fn in_prose(parts: &Parts, wanted: &str) -> Vec<Source> {
    let text = &parts.text[..parts.text.floor_char_boundary(2048)];
    let words: Vec<_> = regex!(TOKEN).find_iter(text).collect();
    let pattern_for = |index: usize| {
        let word = words[index];
        let Some(before) = index.checked_sub(1).map(|index| words[index]) else {
            return (words.len() == 1).then(|| (false, format!(r"^\W*?({TOKEN})\W*$")));
        };
        let label = before.as_str().to_lowercase().replace(['_', '-'], "");
        let gap = &text[before.end()..word.start()];
        let says_id = regex!("(id|handle)$").is_match(&label);
        let names_a_kind =
            regex!("^(job|process|task|session|shell|terminal|execution|as)$").is_match(&label);
        let has_digit = word.as_str().contains(|it: char| it.is_ascii_digit());
        let is_quoted = gap.ends_with(['\'', '"', '`']);
        let is_random = regex!("(?i)[0-9a-f]{8}|^[a-z]+[_-][0-9]+$").is_match(word.as_str());
        let is_likely = says_id || (names_a_kind && (has_digit || is_quoted)) || is_random;
        let context = regex::escape(&text[before.start()..word.start()]).replace('\n', r"\n");
        let is_unlikely = label == "pid" && wanted != "pid";
        (is_likely && !gap.contains('/')).then(|| (is_unlikely, format!(r"\b{context}({TOKEN})")))
    };
    let mut patterns: Vec<_> = (0..words.len()).filter_map(pattern_for).collect();
    patterns.sort_by_key(|(is_unlikely, _)| *is_unlikely);
    patterns.into_iter().filter_map(|(_, it)| it.try_into().ok()).map(Source::Expression).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::mcp::Answer;

    #[test]
    fn an_id_is_found_wherever_it_stands() {
        for (text, id) in [
            ("3f2a", "3f2a"),
            ("Process started with PID 4711 (shell: /bin/sh)", "4711"),
            ("Started (pid 4711). Job ID: brave-fox.", "brave-fox"),
            ("Created session 'main'", "main"),
            ("Running in the background: bash_3", "bash_3"),
            (r#"{"pid": 4711, "job_id": "a"}"#, "a"),
        ] {
            let parts = Parts::of(Answer::Result(json!({"content": [{"text": text}]})));
            assert_eq!(plain(&places(&parts, "jobid")[0].read(&parts).unwrap()), id, "{text}");
        }
    }
}
