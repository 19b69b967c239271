//! The values that no report or message may show.

use std::sync::RwLock;

use super::regex;

const REDACTED: &str = "[redacted]";
/// Shorter values are no secrets, and hiding every "1" would ruin the report.
const SHORTEST_SECRET: usize = 4;

static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

pub fn keep_secret(secret: &str) {
    if secret.len() >= SHORTEST_SECRET
        && let Ok(mut secrets) = SECRETS.write()
    {
        let in_json = serde_json::Value::from(secret).to_string();
        secrets.extend([secret.to_owned(), in_json[1..in_json.len() - 1].to_owned()]);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

pub fn redact(text: &str) -> String {
    let secrets = SECRETS.read().unwrap_or_else(std::sync::PoisonError::into_inner);
    secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
}

/// Whether a header or a variable of this name is likely to hold a secret.
pub fn is_credential(name: &str) -> bool {
    regex!("(?i)auth|token|key|secret|passw|cookie|credential|bearer").is_match(name)
}
