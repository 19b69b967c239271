//! Shortens a server's text for a report, with its true size and without secrets.

use super::secrets::redact;

/// Room for a sentence that quotes several excerpts.
const LONGEST_SHORTENED: usize = 4096;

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::secrets::keep_secret;

    #[test]
    fn no_cut_leaves_a_part_of_a_secret() {
        keep_secret("s3cr3t-t0k3n");
        for padding in 0..100 {
            let text = format!("{}s3cr3t-t0k3n{}", "a".repeat(padding), "b".repeat(100 - padding));
            let shown = excerpt(&text, 60);
            assert!(!shown.contains("s3c") && !shown.contains("k3n"), "{shown}");
        }
    }
}
