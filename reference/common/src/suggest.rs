//! What to say about a word that is not known.

/// Names the nearest known word if `word` looks like a typo of it, and all of them if not.
pub fn suggestion(word: &str, known: &[&str]) -> String {
    let word: String = word.chars().take(64).flat_map(char::to_lowercase).collect();
    let scores = known.iter().map(|name| (strsim::jaro_winkler(&word, name), name));
    match scores.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.8 => format!("did you mean {name}?"),
        _ => format!("expected one of: {}", known.join(", ")),
    }
}
